//! Mounts a folder from a program, reads a twin as a plain file, and unmounts.
//!
//! Run it with `cargo run --example mount`.

use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/data");
    let scratch = tempfile::tempdir()?;
    let mountpoint = scratch.path().join("mnt");
    let options = twinfs::Options::new().cache_size(64 << 20).cache_dir(scratch.path().join("cache"));

    let mut mount = twinfs::mount(data, &mountpoint, &options)?;
    print!("{}", std::fs::read_to_string(mountpoint.join("stations.csv"))?);
    println!("trips.parquet has {} bytes", mountpoint.join("trips.parquet").metadata()?.len());
    mount.unmount()?;
    Ok(())
}
