use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use super::*;

fn tree_of(names: &str, options: &Options) -> (tempfile::TempDir, Tree) {
    let dir = tempfile::tempdir().unwrap();
    for name in names.split(' ') {
        match name.split_once("->") {
            Some((link, target)) => symlink(target, dir.path().join(link)).unwrap(),
            None if name.ends_with('/') => fs::create_dir(dir.path().join(name)).unwrap(),
            None => fs::write(dir.path().join(name), "").unwrap(),
        }
    }
    let tree =
        Tree::new(dir.path().canonicalize().unwrap(), &OwnMount::default(), options, RuleBase::Root).unwrap();
    (dir, tree)
}

fn source_of(tree: &Tree, name: &str) -> Option<String> {
    match tree.lookup(&tree.at(name)).ok()? {
        Entry::Twin(spec) => Some(spec.source.location.name()?.to_str()?.into()),
        Entry::Real(_) => Some("real".into()),
    }
}

/// The listing, with each twin as `name<source`.
fn listed(names: &str, options: &Options) -> String {
    let (_dir, tree) = tree_of(names, options);
    let listing = tree.list(&tree.at("")).unwrap();
    let entries = listing.shown.iter().map(|shown| {
        let name = shown.name.to_str().unwrap();
        let source = source_of(&tree, name).expect("a listed name resolves");
        assert_eq!(shown.is_twin, source != "real");
        if shown.is_twin { format!("{name}<{source}") } else { name.into() }
    });
    entries.collect::<Vec<_>>().join(" ")
}

#[test]
fn each_table_has_one_twin_in_each_other_format() {
    for (names, expected) in [
        ("a.csv b.parquet c.txt d.csv/", "a.csv a.parquet<a.csv b.csv<b.parquet b.parquet c.txt d.csv"),
        ("A.CSV b.Tsv.GZ", "A.CSV A.parquet<A.CSV b.Tsv.GZ b.parquet<b.Tsv.GZ"),
        ("a.orc", "a.csv<a.orc a.orc a.parquet<a.orc"),
        ("a.csv a.parquet", "a.csv a.parquet"),
        ("a.csv a.parquet/", "a.csv a.parquet"),
        ("x.csv x.csv.gz x.csv.zst", "x.csv x.csv.gz x.csv.zst x.parquet<x.csv"),
        ("a.csv a.tsv", "a.csv a.csv.parquet<a.csv a.tsv a.tsv.parquet<a.tsv"),
        ("a.csv a.tsv a.parquet", "a.csv a.parquet a.tsv"),
        (".csv", ".csv"),
        (
            "a.csv b.csv->a.csv c.csv->gone now->a.csv",
            "a.csv a.parquet<a.csv b.csv b.parquet<b.csv c.csv now now.parquet<now",
        ),
    ] {
        assert_eq!(listed(names, &Options::new()), expected);
    }
}

#[test]
fn only_shows_folders_and_each_table_once() {
    let names = "a.csv a.parquet b.tsv c.parquet d/ e.orc f.csv f.csv.gz notes.txt";
    let only = |format| listed(names, &Options::new().only(format));
    assert_eq!(
        only(Format::Parquet),
        "a.parquet b.parquet<b.tsv c.parquet d e.parquet<e.orc f.parquet<f.csv"
    );
    assert_eq!(only(Format::Csv), "a.csv b.tsv c.csv<c.parquet d e.csv<e.orc f.csv");
    let (_dir, tree) = tree_of(names, &Options::new().only(Format::Parquet));
    assert_eq!(["a.csv", "notes.txt", "c.csv"].map(|name| source_of(&tree, name)), [None, None, None]);
}

#[test]
fn the_long_name_always_resolves_and_twins_get_no_twins() {
    let (_dir, tree) = tree_of("a.csv a.parquet x.csv x.csv.gz", &Options::new());
    for (name, source) in
        [("a.csv.parquet", "a.csv"), ("a.parquet.csv", "a.parquet"), ("x.csv.gz.parquet", "x.csv.gz")]
    {
        assert_eq!(source_of(&tree, name).as_deref(), Some(source));
    }
    assert_eq!(source_of(&tree, "x.parquet.csv"), None);
    assert_eq!(tree.list(&tree.at("")).unwrap().shadowed.len(), 3);
}

#[test]
fn a_link_gets_no_twin_on_a_shared_mount() {
    assert_eq!(
        listed("a.csv b.csv->a.csv", &Options::new().allow_other(true)),
        "a.csv a.parquet<a.csv b.csv"
    );
}

#[test]
fn a_rule_can_declare_a_source_and_dates_only_the_twins_that_it_changes() {
    let (dir, tree) = tree_of("a.txt b.csv", &Options::new());
    assert_eq!(source_of(&tree, "a.parquet"), None);
    fs::write(dir.path().join("twinfs.toml"), "[[rule]]\npath = '*.txt'\nformat = 'csv'").unwrap();
    let settled_at = |name: &str| match tree.lookup(&tree.at(name)).unwrap() {
        Entry::Twin(spec) => spec.settled_at,
        Entry::Real(_) => panic!("{name} is real"),
    };
    assert!(settled_at("a.parquet").is_some());
    assert_eq!(settled_at("b.parquet"), None);
}

#[test]
fn only_a_scan_that_is_both_large_and_slow_is_reused_after_a_change() {
    let grace = |names, millis| scan::grace(names, Duration::from_millis(millis)).as_millis();
    assert_eq!([grace(64, 500), grace(1000, 1), grace(1000, 5), grace(100_000, 500)], [0, 0, 100, 400]);
}

#[test]
fn a_new_source_is_found_at_once_and_with_its_siblings_however_large_its_folder() {
    let names: Vec<String> = (0..3000).map(|at| format!("{at}.txt")).collect();
    let (dir, tree) = tree_of(&(names.join(" ") + " a.csv"), &Options::new().only(Format::Parquet));
    let has_siblings =
        |name: &str| matches!(tree.lookup(&tree.at(name)), Ok(Entry::Twin(spec)) if spec.siblings.is_some());
    assert!(!has_siblings("a.parquet"));
    fs::write(dir.path().join("b.csv"), "").unwrap();
    assert!(has_siblings("b.parquet"));
    fs::write(dir.path().join("c.parquet"), "").unwrap();
    assert_eq!(source_of(&tree, "c.parquet").as_deref(), Some("real"));
    fs::create_dir(dir.path().join("day=1")).unwrap();
    fs::write(dir.path().join("day=1/d.csv"), "").unwrap();
    assert!(has_siblings("day=1/d.parquet"));
}
