//! A mount over its own source folder.

use std::fs;
use std::time::Duration;

use crate::support::*;

const TABLE: &[u8] = b"id,zip\n1,00731\n";
const MOUNT: &str = "$TWINFS mount mnt --cache-dir cache --log log";

/// Its files are in `mnt` itself.
fn in_place(setup: &str) -> Site {
    let mut site = Site::with(&[("a.csv", TABLE), ("sub/b.csv", TABLE)]);
    site.run(&format!("mv data mnt; {setup}"));
    let output = site.sh(MOUNT);
    assert!(text(&output.stderr).contains("cd \"$PWD\""), "{}", text(&output.stderr));
    site.watch(Duration::from_secs(240));
    site
}

#[test]
fn the_folder_has_twins_and_is_left_with_just_what_was_written() {
    let site = in_place("");
    assert_eq!(site.names(""), ["a.csv", "a.parquet", "sub"]);
    site.run("cat mnt/a.tsv >mnt/sub/result.txt; sed -i s/00731/02128/ mnt/a.csv");
    assert_eq!(csv_of(&site.read("a.parquet")), "id,zip\n1,02128\n");
    assert_eq!(site.status()["writable"], true);
    assert_refused(&site.sh(MOUNT), &["already mounted"]);
    site.run("$TWINFS unmount mnt");
    assert_eq!(site.run("find mnt -type f | sort | xargs"), "mnt/a.csv mnt/sub/b.csv mnt/sub/result.txt\n");
    assert_eq!(site.read("sub/result.txt"), b"id\tzip\n1\t00731\n");
}

#[test]
fn links_that_name_the_folder_lead_to_its_files() {
    let site = in_place(
        "ln -s $PWD/mnt/sub/b.csv mnt/absolute.csv; ln -s ../../mnt/a.csv mnt/sub/around.csv; ln -s $PWD/mnt mnt/top
         ln -s ../a.csv mnt/sub/up.csv; ln -s $PWD/mnt/a.parquet mnt/of-twin.parquet; ln -s $PWD/mnt/circle.csv mnt/circle.csv",
    );
    let parquet = parquet_of(TABLE, &[]);
    for twin in
        ["absolute.parquet", "sub/around.parquet", "sub/up.parquet", "top/a.parquet", "of-twin.parquet"]
    {
        assert_eq!(site.read(twin), parquet, "{twin}");
    }
    assert!(!site.mounted("circle.parquet").exists());
}

#[test]
fn commands_and_rules_work_on_it() {
    let site = in_place("");
    site.run("$TWINFS warm mnt");
    assert_eq!(site.counter("measures"), 2);
    assert!(site.run("$TWINFS explain mnt/a.parquet").contains("zip"));
    assert!(site.run("cd mnt/sub; $TWINFS ddl b.csv --dialect spark").contains("mnt/sub/b.parquet"));
    fs::write(site.mounted("twinfs.toml"), "[[rule]]\npath = \"a.csv\"\nheader = false\n").unwrap();
    assert_eq!(text(&site.read("a.tsv")).lines().count(), 3);
    site.run("$TWINFS convert mnt/a.csv -o mnt/copy.parquet; cmp mnt/copy.parquet mnt/a.parquet");
}

#[test]
fn after_a_killed_daemon_the_folder_comes_back() {
    let mut site = in_place("");
    for (recovery, names) in [(MOUNT, 3), ("$TWINFS unmount mnt", 2)] {
        let _still_inside = fs::File::open(site.mounted("sub")).unwrap();
        signal(site.pid(), "KILL");
        eventually("the mount is dead", || fs::read_dir(site.path("mnt")).is_err());
        site.run(recovery);
        assert_eq!(site.names("").len(), names, "{recovery}");
        if site.is_mounted() {
            site.watch(Duration::from_secs(240));
        }
    }
    assert_eq!(site.read("a.csv"), TABLE);
}

#[test]
fn a_line_of_fstab_names_the_folder_twice() {
    let site = Site::with(&[("a.csv", TABLE)]);
    site.run("mv data mnt; $TWINFS $PWD/mnt $PWD/mnt -o rw,cache_dir=$PWD/cache; cp mnt/a.parquet mnt/b.bin");
    site.run("$TWINFS unmount mnt; $TWINFS $PWD/mnt $PWD/mnt -o ro,cache_dir=$PWD/cache; cmp mnt/a.parquet mnt/b.bin");
    assert_refused(&site.sh("rm mnt/b.bin"), &["Read-only"]);
}

#[test]
fn what_would_hide_or_change_its_files_is_refused() {
    let site = Site::with(&[("a.csv", TABLE)]);
    site.run("mv data mnt");
    assert_refused(&site.sh("$TWINFS mount mnt --only parquet"), &["--only hides real files"]);
    assert_refused(&site.sh("$TWINFS mount mnt --cache-dir mnt/cache"), &["must be outside"]);
    assert_refused(&site.sh("$TWINFS mount mnt --log mnt/log"), &["must be outside"]);
    assert_eq!(site.names(""), ["a.csv"]);
}
