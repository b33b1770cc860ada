//! Twins whose bytes go into the kernel's cache while they are measured.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom};

use parquet::data_type::{Int96, Int96Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::support::*;

fn in_row_groups(csv: &[u8]) -> Vec<u8> {
    parquet_of(csv, &["--set=row_group_size=300KiB"])
}

/// Unlike `read`, this never makes the kernel ask for the size.
fn sent(site: &Site, file: &File) -> Vec<u8> {
    let copy = File::create(site.path("sent")).unwrap();
    while rustix::fs::sendfile(&copy, file, None, 1 << 30).unwrap() > 0 {}
    fs::read(site.path("sent")).unwrap()
}

#[test]
fn a_measured_twin_is_read_with_no_render_and_no_copy_in_the_daemon() {
    let site = Site::with(&[("a.parquet", &in_row_groups(&table(60_000, 1)))]).mount("--threads 3");
    for (format, stats_first) in [("csv", true), ("arrow", true), ("jsonl", false)] {
        let twin = format!("a.{format}");
        site.run(&format!("$TWINFS convert data/a.parquet -o {twin}"));
        let expected = fs::read(site.path(&twin)).unwrap();
        if stats_first {
            assert_eq!(site.mounted(&twin).metadata().unwrap().len(), expected.len() as u64);
        }
        assert!(sent(&site, &File::open(site.mounted(&twin)).unwrap()) == expected, "{twin}");
        assert!(site.read(&twin) == expected, "{twin}");
    }
    let status = site.status();
    assert_eq!(status["counters"]["renders"], 0);
    assert!(status["memory_cache"]["used_bytes"].as_u64().unwrap() < 100_000, "{status}");
}

#[test]
fn a_twin_is_right_wherever_it_ends_in_a_page_and_however_much_of_it_was_stored() {
    let (rows, page) = (table(60_000, 2), rustix::param::page_size());
    let mut site = Site::new();
    let twins = [0, 1, 2, page - 1].map(|in_last_page| {
        let padding = (page + in_last_page - rows.len() % page) % page;
        let csv = [&b"x".repeat(padding)[..], &rows].concat();
        site.write(format!("{in_last_page}.parquet"), in_row_groups(&csv));
        (format!("{in_last_page}.csv"), csv)
    });
    for cache in ["2MiB", "512MiB"] {
        site.remount(&format!("--cache-size {cache} --disk-cache 0"));
        for (name, expected) in &twins {
            let mut file = File::open(site.mounted(name)).unwrap();
            assert!(sent(&site, &file) == *expected, "{name} with a cache of {cache}");
            assert_eq!(file.seek(SeekFrom::End(0)).unwrap(), expected.len() as u64);
        }
    }
}

#[test]
fn pages_of_a_source_that_was_replaced_after_its_stat_are_not_served() {
    let site = Site::new().mount("");
    let old = table(30_000, 3);
    let as_long = text(&old).replace(".5,", ".7,").into_bytes();
    for (at, new) in [as_long, table(20_000, 4), table(40_000, 5)].iter().enumerate() {
        let (source, twin, replacement) = (format!("{at}.parquet"), format!("{at}.csv"), in_row_groups(new));
        site.write(&source, in_row_groups(&old));
        let size = || site.mounted(&twin).metadata().unwrap().len() as usize;
        assert_eq!(size(), old.len());
        site.replace(&source, replacement);
        eventually("the new version", || size() == new.len() && site.read(&twin) == *new);
    }
}

/// Row groups of INT96 timestamps in whole microseconds, and then one that has a nanosecond.
fn with_late_nanosecond() -> Vec<u8> {
    let schema = parse_message_type("message m { required int96 at; }").unwrap();
    let properties = WriterProperties::builder().set_dictionary_enabled(false).build();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.into(), properties.into()).unwrap();
    let micros: Vec<u32> = (0..40_000).map(|n| n * 1000).collect();
    for nanos in [&micros[..]; 6].into_iter().chain([&[1][..]]) {
        let values: Vec<Int96> = nanos.iter().map(|&nanos| vec![nanos, 0, 2_460_000].into()).collect();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int96Type>().write_batch(&values, None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn a_late_nanosecond_leaves_no_microseconds_in_the_rows_before_it() {
    let mut site = Site::with(&[("a.parquet", &with_late_nanosecond())]);
    site.run("$TWINFS convert data/a.parquet -o a.arrow");
    let expected = fs::read(site.path("a.arrow")).unwrap();
    // The smaller cache has room for the segments of the first pass, and for none of the second. A twin that the shell
    // opens is not prefilled, so there they stay in the daemon.
    // A twin that the shell opens is not prefilled, so those segments stay in the daemon.
    for (cache, first) in [("2MiB", ""), ("2MiB", "bash -c ': 3<mnt/a.arrow'"), ("512MiB", "")] {
        site.remount(&format!("--cache-size {cache} --disk-cache 0"));
        site.run(first);
        assert!(site.read("a.arrow") == expected, "with a cache of {cache}, after {first:?}");
    }
}

#[test]
fn a_twin_that_is_bound_elsewhere_before_any_stat_is_whole() {
    if !is_root("bind mounts") {
        return;
    }
    let csv = table(30_000, 6);
    let mut site = Site::with(&[("a.parquet", &in_row_groups(&csv))]);
    site.unmount_later(&["bound"]);
    File::create(site.path("bound")).unwrap();
    // The second mount finds the layout in its cache, and so has no bytes to store.
    for _ in 0..2 {
        site.remount("");
        rustix::mount::mount_bind(site.mounted("a.csv"), site.path("bound")).unwrap();
        assert!(sent(&site, &File::open(site.path("bound")).unwrap()) == csv);
        site.run("umount bound");
    }
}
