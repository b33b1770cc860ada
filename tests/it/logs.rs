//! Logs: sources that a writer has open, or appends to.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use crate::live::shows;
use crate::support::*;

/// Longer than a source that ends in mid-record is watched, and than a provisional outcome is remembered.
const LONG_PAUSE: Duration = Duration::from_millis(600);

fn writer(site: &Site, name: &str) -> File {
    File::options().create(true).append(true).open(site.source(name)).unwrap()
}

fn values(site: &Site) -> Option<String> {
    fs::read(site.mounted("a.parquet")).ok().map(|parquet| csv_of(&parquet))
}

#[test]
fn a_last_record_is_left_out_until_its_writer_closes_the_file() {
    let mut site = Site::new().mount("");
    let mut log = writer(&site, "a.csv");
    log.write_all(b"n,m\n1,2\n3,4").unwrap();
    for _ in 0..2 {
        std::thread::sleep(LONG_PAUSE);
        assert_eq!(values(&site).unwrap(), "n,m\n1,2\n");
    }
    assert_eq!(site.counter("measures"), 1);
    drop(log);
    shows("the last record", || values(&site).unwrap() == "n,m\n1,2\n3,4\n");

    // Nor does the disk cache take the shorter twin for the final one.
    let mut log = writer(&site, "a.csv");
    log.write_all(b"\n5,6").unwrap();
    shows("the whole records", || values(&site).unwrap() == "n,m\n1,2\n3,4\n");
    site.run("$TWINFS unmount mnt");
    drop(log);
    site.remount("");
    assert_eq!(values(&site).unwrap(), "n,m\n1,2\n3,4\n5,6\n");
}

#[test]
fn an_open_quote_is_unfinished_with_a_writer_and_an_error_without() {
    let site = Site::new().mount("");
    let mut log = writer(&site, "a.csv");
    log.write_all(b"n,m\n1,\"x\"\n3,\"one\n").unwrap();
    std::thread::sleep(LONG_PAUSE);
    assert_eq!(values(&site).unwrap(), "n,m\n1,x\n");
    drop(log);
    shows("the fault", || values(&site).is_none());
}

#[test]
fn a_first_line_counts_once_its_writer_closes_the_file() {
    let site = Site::new().mount("");
    let mut log = writer(&site, "a.csv");
    log.write_all(b"n,m").unwrap();
    assert_eq!(values(&site), None);
    drop(log);
    shows("the header", || values(&site).as_deref() == Some("n,m\n"));
}

#[test]
fn the_setting_decides_whatever_the_writers_do() {
    let site = Site::with(&[("a.csv", b"n,m\n1,2\n3,4")]);
    assert_eq!(csv_of(&site.converted("a.csv", &["--set=growing=true"])), "n,m\n1,2\n");
    let _log = writer(&site, "a.csv");
    assert_eq!(csv_of(&site.converted("a.csv", &["--set=growing=false"])), "n,m\n1,2\n3,4\n");
    let detected = site.sh("$TWINFS convert data/a.csv -o a.parquet");
    assert!(text(&detected.stderr).contains("still being written"), "{detected:?}");
}

/// What engines do, with a change of the source between any two calls.
#[test]
fn a_process_keeps_the_version_of_its_stat_until_its_next_query() {
    let site = Site::with(&[("a.csv", b"n,m\n1,2\n")]).mount("");
    let mut log = writer(&site, "a.csv");
    let read_in_a_thread =
        || std::thread::scope(|scope| scope.spawn(|| site.read("a.parquet")).join().unwrap());
    let mut lengths = Vec::new();
    for _ in 0..4 {
        let size = site.mounted("a.parquet").metadata().unwrap().len();
        log.write_all(b"3,4\n").unwrap();
        let first = site.read("a.parquet");
        log.write_all(b"5,6\n").unwrap();
        assert_eq!(first.len() as u64, size);
        assert!(read_in_a_thread() == first);
        lengths.push(csv_of(&first).len());
    }
    assert_eq!(lengths, [8, 16, 24, 32]);
    // Another process is not held back.
    assert_eq!(csv_of(&stdout(site.sh("cat mnt/a.parquet"))).len(), 40);
    shows("the last rows, with no stat", || values(&site).unwrap().len() == 40);
}

#[test]
fn a_query_keeps_its_version_of_a_folder_whose_first_part_is_no_log() {
    let site = Site::with(&[("t/a.parquet", &parquet_of(b"n,m\n1,2\n", &[]))]).mount("");
    site.mounted("t.csv").metadata().unwrap();
    let first = site.read("t.csv");
    site.write("t/b.csv", "n,m\n3,4\n");
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(text(&site.read("t.csv")), text(&first));
    shows("the new part", || site.read("t.csv").ends_with(b"3,4\n"));
}

#[test]
fn a_folder_that_is_rewritten_ever_larger_is_not_taken_for_a_log() {
    let site = Site::with(&[("t/a.csv", b"n,m\n1,2\n")]).mount("");
    site.mounted("t.csv").metadata().unwrap();
    let (first, mut rows) = (site.read("t.csv"), 1);
    shows("the new rows", || {
        rows += 1;
        site.replace("t/a.csv", format!("n,m\n{}", "3,4\n".repeat(rows)));
        fs::read(site.mounted("t.csv")).is_ok_and(|twin| twin != first)
    });
}

#[test]
fn a_query_outlasts_a_rotation_and_a_truncation() {
    let rotate: fn(&Site) = |site| {
        fs::rename(site.source("a.csv"), site.source("a.csv.1")).unwrap();
        site.write("a.csv", "n,m\n7,8\n");
    };
    for change in [rotate, |site| site.write("a.csv", "n,m\n7,8\n")] {
        let site = Site::new().mount("");
        let mut log = writer(&site, "a.csv");
        log.write_all(b"n,m\n1,2\n3,4\n5,").unwrap();
        let query = |meanwhile: &dyn Fn()| {
            site.mounted("a.parquet").metadata().unwrap();
            let first = site.read("a.parquet");
            meanwhile();
            assert!(site.read("a.parquet") == first);
            csv_of(&first)
        };
        assert_eq!(query(&|| change(&site)), "n,m\n1,2\n3,4\n");
        assert_eq!(query(&|| ()), "n,m\n7,8\n");
    }
}
