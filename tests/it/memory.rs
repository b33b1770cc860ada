//! The daemon's resident memory stays within 256 MiB above its cache, for any number of callers.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::observe::peak_resident_mib;
use crate::support::*;

/// About a MiB of text in each column.
fn batch(columns: usize) -> RecordBatch {
    let column = |column: usize| {
        let cells = (0..1000).map(|row| format!("{column} {row} {}", "x".repeat(1000)));
        (format!("c{column}"), Arc::new(StringArray::from_iter_values(cells)) as ArrayRef)
    };
    RecordBatch::try_from_iter((0..columns).map(column)).unwrap()
}

/// Mounts `copies` hard links to one source, called `0.extension` and so on.
fn mounted_copies(bytes: &[u8], extension: &str, copies: usize) -> Site {
    let site = Site::with(&[(&format!("0.{extension}"), bytes)]);
    for copy in 1..copies {
        fs::hard_link(site.source(format!("0.{extension}")), site.source(format!("{copy}.{extension}")))
            .unwrap();
    }
    site.mount("--cache-size 64MiB --threads 2")
}

#[track_caller]
fn assert_within_budget(site: &Site) {
    let peak = peak_resident_mib(site.pid());
    assert!(peak <= 64 + 256, "{peak} MiB were resident");
}

#[test]
fn sixty_open_twins_that_are_read_here_and_there_stay_within_the_budget() {
    let (batch, mut parquet) = (batch(12), Vec::new());
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(&mut parquet, batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    let site = mounted_copies(&parquet, "parquet", 60);
    let csv = site.converted("0.parquet", &[]);

    let twins: Vec<File> =
        (0..60).map(|copy| File::open(site.mounted(format!("{copy}.csv"))).unwrap()).collect();
    for offset in [csv.len() / 2, csv.len() / 10, csv.len() * 3 / 4] {
        std::thread::scope(|scope| {
            for twin in &twins {
                scope.spawn(|| {
                    let mut bytes = [0; 4096];
                    twin.read_exact_at(&mut bytes, offset as u64).unwrap();
                    assert!(csv[offset..].starts_with(&bytes));
                });
            }
        });
    }
    assert_within_budget(&site);
}

#[test]
fn twenty_orc_sources_that_are_measured_at_once_stay_within_the_budget() {
    let (batch, mut orc) = (batch(1), Vec::new());
    let mut writer = orc_rust::ArrowWriterBuilder::new(&mut orc, batch.schema()).try_build().unwrap();
    for _ in 0..24 {
        writer.write(&batch).unwrap();
    }
    writer.close().unwrap();
    for extension in ["csv", "parquet"] {
        let site = mounted_copies(&orc, "orc", 20);
        site.run(&format!("$TWINFS convert data/0.orc -o twin.{extension}"));
        let size = site.path(format!("twin.{extension}")).metadata().unwrap().len();
        std::thread::scope(|scope| {
            for copy in 0..20 {
                let twin = site.mounted(format!("{copy}.{extension}"));
                scope.spawn(move || assert_eq!(twin.metadata().unwrap().len(), size));
            }
        });
        assert_within_budget(&site);
    }
}
