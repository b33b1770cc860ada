//! The library's functions, types and traits. Most of this is checked by being compiled.

use std::fmt::Debug;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use twinfs::{Error, Format, Mount, Options};

use crate::support::*;

const fn is_error<T: std::error::Error + Clone + Send + Sync + Unpin + 'static>() {}
const fn is_options<T: Debug + Clone + Default + Send + Sync + Unpin + std::panic::UnwindSafe>() {}
const fn is_mount<T: Debug + Send + Sync + Unpin>() {}
const fn is_format<T>()
where
    T: Debug + Copy + Eq + Hash + Send + Sync,
    T: serde::Serialize + serde::de::DeserializeOwned + clap::ValueEnum,
{
}

const _: () = {
    is_error::<Error>();
    is_options::<Options>();
    is_mount::<Mount>();
    is_format::<Format>();
};
const _: fn() -> ExitCode = twinfs::run;
const _: fn(&mut Mount) -> Result<(), Error> = Mount::unmount;

#[test]
fn a_program_written_against_the_release_works() -> Result<(), Error> {
    let site = Site::with(&[
        ("t.csv", b"a,b\n1,2\n3\n"),
        ("rules", b"[[rule]]\npath = '*.csv'\ntypes = { a = 'double' }\n"),
    ]);
    let options: Options = Options::new()
        .cache_size(1_u64 << 20)
        .cache_dir(site.path("cache").to_str().unwrap())
        .disk_cache(0_u64)
        .threads(1_usize)
        .only(Format::Parquet)
        .exact_listings(true)
        .allow_other(false)
        .config(site.source("rules"))
        .set("types.b", "double");
    let (source, mut parquet): (PathBuf, Vec<u8>) = (site.source("t.csv"), Vec::new());
    let notes: Vec<String> = twinfs::convert(Path::new(&source), Format::Parquet, &options, &mut parquet)?;
    assert_eq!(csv_of(&parquet), "a,b\n1.0,2.0\n3.0,\n");
    assert_eq!(notes.len(), 1, "{notes:?}");

    let mount: Mount = twinfs::mount(site.path("data"), site.path("mnt").to_str().unwrap(), &options)?;
    assert_eq!(site.run("ls mnt"), "t.parquet\n");
    assert!(stdout(site.sh("cat mnt/t.parquet")) == parquet);
    drop(mount);
    assert!(!site.is_mounted());

    assert_eq!(serde_json::to_string(&[Format::Parquet, Format::Csv]).unwrap(), r#"["parquet","csv"]"#);
    Ok(())
}
