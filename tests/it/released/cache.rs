//! A disk cache that converter version 3 wrote.
//!
//! Its entries are found by a key that holds the source's path and ctime, so a whole cache cannot be
//! kept as a fixture. `layout-3.bin` is the layout that 3c99556 stored for `a,b\n1,2\n3,4\n`, and the
//! test files it as that release would have for another source. So whoever believes it is wrong.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use twox_hash::{XxHash3_64, XxHash3_128};

use crate::support::*;

fn digest(value: &impl serde::Serialize) -> u128 {
    XxHash3_128::oneshot(&postcard::to_stdvec(value).unwrap())
}

/// The key of the Parquet twin of a plain CSV file under the default settings, in version 3.
fn layout_key(source: &Path) -> u128 {
    const VERSIONS: (u32, &str) = (3, "parquet-rs version 59.3.3");
    const PLAIN_CSV: [u8; 2] = [0; 2];
    const DEFAULT_SETTINGS: [u8; 27] = [0; 27];
    const AS_PARQUET_WITH_NO_SIBLINGS: [u8; 2] = [0; 2];
    let file = source.metadata().unwrap();
    let nanos = |seconds: i64, nanos: i64| i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
    let times = (nanos(file.mtime(), file.mtime_nsec()), nanos(file.ctime(), file.ctime_nsec()));
    let source = digest(&(VERSIONS, source.as_os_str(), file.size(), times, PLAIN_CSV, DEFAULT_SETTINGS));
    digest(&(source, AS_PARQUET_WITH_NO_SIBLINGS))
}

#[test]
fn a_layout_of_converter_version_3_is_not_believed() {
    let site = Site::with(&[("t.csv", b"a,b\nxyz,2.5\n")]);
    let (key, layout) = (layout_key(&site.source("t.csv")), include_bytes!("layout-3.bin"));
    let entry =
        [&b"twinfs\0\x01"[..], &key.to_le_bytes(), &XxHash3_64::oneshot(layout).to_le_bytes(), layout];
    fs::DirBuilder::new().recursive(true).mode(0o700).create(site.path("cache/layouts")).unwrap();
    fs::write(site.path(format!("cache/layouts/{key:032x}")), entry.concat()).unwrap();

    let site = site.mount("");
    let twin = site.converted("t.csv", &[]);
    assert_eq!(site.mounted("t.parquet").metadata().unwrap().len(), twin.len() as u64);
    assert!(site.read("t.parquet") == twin);
}
