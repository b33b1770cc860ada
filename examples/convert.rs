//! Converts one file with no mount, and shows the notes on it.
//!
//! Run it with `cargo run --example convert`.

use std::path::Path;

use twinfs::{Format, Options};

fn main() -> Result<(), twinfs::Error> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/data/trips.csv");
    let options = Options::new().set("profile", "hive").set("compression", "zstd");

    let mut parquet = Vec::new();
    let notes = twinfs::convert(source, Format::Parquet, &options, &mut parquet)?;
    println!("{} bytes of Parquet", parquet.len());
    notes.iter().for_each(|note| println!("note: {note}"));
    Ok(())
}
