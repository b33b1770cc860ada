//! A writable mount: what reaches the source, and what becomes of twins.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::fs::{FlockOperation, XattrFlags, fcntl_lock, flock, getxattr, setxattr};

use crate::support::*;

const SMALL: &[u8] = b"id,name\n1,old\n";

fn writable(files: &[(&str, &[u8])]) -> Site {
    Site::with(files).mount("--writable")
}

fn in_source(site: &Site) -> String {
    site.run("cd data && find . -mindepth 1 | sort | cut -c3- | xargs")
}

#[test]
fn without_the_flag_nothing_can_be_changed() {
    let site = Site::with(&[("a.csv", SMALL)]).mount("");
    for change in
        ["echo >mnt/new", "echo >>mnt/a.csv", "rm mnt/a.csv", "mkdir mnt/sub", "chmod 600 mnt/a.csv"]
    {
        assert_refused(&site.sh(change), &["Read-only file system"]);
    }
    if is_root("a remount") {
        site.run("mount -i -o remount,rw mnt");
        for change in ["echo >mnt/new", "echo >>mnt/a.csv", "rm mnt/a.csv", "mv mnt/a.csv mnt/b.csv"] {
            assert_refused(&site.sh(change), &["Read-only file system"]);
        }
    }
    assert_eq!(in_source(&site), "a.csv\n");
    assert_refused(&site.sh("$TWINFS mount data other --writable --only csv"), &["--only hides real files"]);
}

#[test]
fn each_kind_of_change_reaches_the_source() {
    let site = writable(&[]);
    site.run(
        "cd mnt; umask 027; mkdir sub; echo one >sub/a; echo two >>sub/a; ln sub/a hard; ln -s sub/a soft
         mkfifo pipe; echo long >cut; truncate -s 2 cut; touch -d '1969-12-31 23:59:58.25 UTC' cut; chmod 604 cut
         fallocate -l 4096 roomy; echo x >gone; rm gone; mv sub moved; sync moved/a moved",
    );
    assert_eq!(in_source(&site), "cut hard moved moved/a pipe roomy soft\n");
    let describe = |top: &str| site.run(&format!("cd {top}; stat -c '%N %F %a %h %i %s %y' * moved/a"));
    assert_eq!(describe("mnt"), describe("data"));
    assert_eq!(site.run("cd data; stat -c '%a' moved hard cut; cat hard cut"), "750\n640\n604\none\ntwo\nlo");
    let cut = site.source("cut").metadata().unwrap();
    assert_eq!((cut.mtime(), cut.mtime_nsec()), (-2, 250_000_000));
    setxattr(site.mounted("hard"), "user.origin", b"here", XattrFlags::empty()).unwrap();
    for path in [site.source("moved/a"), site.mounted("moved/a")] {
        let mut value = [0; 4];
        assert_eq!(getxattr(&path, "user.origin", &mut value), Ok(4));
        assert_eq!(&value, b"here");
    }
}

#[test]
fn an_edit_shows_in_the_twin_at_once() {
    let site = writable(&[("a.csv", SMALL), ("sales/1.csv", SMALL), ("sales/deep/2.csv", SMALL)]);
    for round in 0..10 {
        site.run(&format!(
            "sed -i 's/,[a-z0-9]*$/,v{round}/; 1s/.*/id,name/' mnt/a.csv mnt/sales/deep/2.csv"
        ));
        assert_eq!(csv_of(&site.read("a.parquet")), format!("id,name\n1,v{round}\n"));
        assert_eq!(text(&site.read("sales.csv")), format!("id,name\n1,old\n1,v{round}\n"));
    }
    // A `stat` starts a query, which would else keep its version of a log.
    for round in 2..12 {
        site.mounted("a.tsv").metadata().unwrap();
        if round % 2 == 0 {
            site.run(&format!("echo {round},x >>mnt/a.csv"));
        } else {
            writeln!(File::options().append(true).open(site.mounted("a.csv")).unwrap(), "{round},x").unwrap();
        }
        assert!(text(&site.read("a.tsv")).ends_with(&format!("\n{round}\tx\n")), "round {round}");
    }
}

#[test]
fn a_file_is_growing_for_just_as_long_as_it_is_open_for_writing() {
    let site = writable(&[]);
    for round in 0..5 {
        let mut log = File::create(site.mounted(format!("{round}.csv"))).unwrap();
        let _reader = File::open(site.mounted(format!("{round}.csv"))).unwrap();
        log.write_all(b"id,n\n1,10\n2,2").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(300));
        assert_eq!(text(&site.read(format!("{round}.tsv"))), "id\tn\n1\t10\n");
        drop(log);
        assert_eq!(text(&site.read(format!("{round}.tsv"))), "id\tn\n1\t10\n2\t2\n");
    }
}

#[test]
fn a_listed_twin_takes_no_change() {
    let site = writable(&[("a.csv", SMALL)]);
    let twin = site.read("a.parquet");
    for change in ["echo >a.parquet", "echo >>a.parquet", "truncate -s 0 a.parquet", "echo >.twinfs-status"] {
        assert_refused(&site.sh(&format!("cd mnt; {change}")), &["Permission denied"]);
    }
    for change in ["chmod 666 a.parquet", "mv a.parquet b", "ln a.parquet b", "mv a.csv .twinfs-mount"] {
        assert_refused(&site.sh(&format!("cd mnt; {change}")), &["not permitted"]);
    }
    assert_refused(&site.sh("mkdir mnt/a.parquet"), &["File exists"]);
    assert_eq!(File::create_new(site.mounted("a.jsonl")).unwrap_err().kind(), ErrorKind::AlreadyExists);
    site.run("rm -f mnt/a.parquet");
    assert_eq!(site.read("a.parquet"), twin);
    assert_eq!(in_source(&site), "a.csv\n");
    assert_eq!(fs::read(site.source("a.csv")).unwrap(), SMALL);
}

#[test]
fn a_real_file_can_take_a_twins_name() {
    let site = writable(&[("a.csv", SMALL), ("b.csv", SMALL), ("sales/1.csv", SMALL)]);
    site.run("cd mnt; cat a.jsonl a.parquet >/dev/null");
    site.run("cd mnt; echo 1 >sales.csv; echo 2 >>a.jsonl; echo 3 >draft; mv -f draft a.parquet");
    fs::remove_file(site.mounted("b.parquet")).unwrap();
    File::create_new(site.mounted("b.parquet")).unwrap().write_all(b"4\n").unwrap();
    for top in ["mnt", "data"] {
        assert_eq!(site.run(&format!("cd {top}; cat sales.csv a.jsonl a.parquet b.parquet")), "1\n2\n3\n4\n");
    }
    let without_create = File::options().write(true).open(site.mounted("sales/1.jsonl"));
    assert_eq!(without_create.unwrap_err().kind(), ErrorKind::NotFound);
    assert!(site.mounted("sales/1.jsonl").exists());
    site.run("rm mnt/a.parquet");
    assert_eq!(site.read("a.parquet"), parquet_of(SMALL, &[]));
}

#[test]
fn a_folder_with_twins_can_be_removed_in_any_order() {
    let site = writable(&[("twinfs.toml", b"[[rule]]\npath = \"*/sales/\"\ntable = true\n")]);
    let parquet = parquet_of(SMALL, &[]);
    for removal in
        ["rm -r d", "rm -r d/*; rmdir d", "find d -delete", "ls d | sed s,^,d/, | xargs rm -r; rmdir d"]
    {
        for name in ["d/a.csv", "d/c.csv", "d/c.tsv", "d/sales/1.csv"] {
            site.write(name, SMALL);
        }
        site.write("d/b.parquet", &parquet);
        assert!(site.names("d").contains(&"sales.csv".into()));
        site.run(&format!("cd mnt; {removal}"));
        assert_eq!(in_source(&site), "twinfs.toml\n", "{removal}");
    }
    site.write("d/a.csv", SMALL);
    site.write("d/b.parquet", &parquet);
    for entry in fs::read_dir(site.mounted("d")).unwrap().collect::<Vec<_>>() {
        fs::remove_file(entry.unwrap().path()).unwrap();
    }
    assert_refused(
        &site.sh("cd mnt/d; echo >a.csv; rm a.csv typo.parquet"),
        &["typo.parquet", "No such file"],
    );
    assert_eq!(in_source(&site), "d twinfs.toml\n");
}

#[test]
fn a_large_folder_is_as_fresh_as_a_small_one() {
    let site = writable(&[]);
    for n in 0..3000 {
        site.write(format!("{n}.csv"), SMALL);
    }
    for n in 0..20 {
        assert!(!site.mounted(format!("new{n}.parquet")).exists());
        fs::write(site.mounted(format!("new{n}.csv")), SMALL).unwrap();
        assert!(site.mounted(format!("new{n}.parquet")).exists());
        fs::remove_file(site.mounted(format!("{n}.csv"))).unwrap();
        let names = site.names("");
        assert!(names.contains(&format!("new{n}.parquet")) && !names.contains(&format!("{n}.parquet")));
    }
}

#[test]
fn a_shell_and_an_open_file_stay_with_a_folder_that_is_renamed() {
    let site = writable(&[("top/day/a.csv", SMALL)]);
    let said = site.run(
        r#"m=$PWD/mnt; cd mnt/top/day; exec 3>>log; mv $m/top $m/old; mkdir -p $m/top/day; sleep 0.5
           echo one >&3; echo two >>log; cat log a.tsv; ls; pwd -P | sed "s,$m/,,""#,
    );
    assert_eq!(said, "one\ntwo\nid\tname\n1\told\na.csv\na.parquet\nlog\nold/day\n");
    assert_eq!(in_source(&site), "old old/day old/day/a.csv old/day/log top top/day\n");
}

#[test]
fn a_name_that_is_replaced_all_the_time_is_never_missing() {
    let site = writable(&[("d/settings", b"0")]);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            while !is_done.load(Relaxed) {
                assert_eq!(site.read("d/settings").len(), 1);
            }
        });
        for _ in (0..1000).take_while(|_| !reader.is_finished()) {
            fs::write(site.mounted("d/draft"), "1").unwrap();
            fs::rename(site.mounted("d/draft"), site.mounted("d/settings")).unwrap();
        }
        is_done.store(true, Relaxed);
    });
}

#[test]
fn locks_hold_in_the_mount_and_against_the_source() {
    let site = writable(&[("db", b""), ("a.csv", SMALL)]);
    let is_free = |path: &str| site.sh(&format!("flock -n {path} true")).status.success();
    for name in ["db", "a.parquet"].repeat(20) {
        let file = File::open(site.mounted(name)).unwrap();
        flock(&file, FlockOperation::NonBlockingLockExclusive).unwrap();
        let other = File::open(site.mounted(name)).unwrap();
        assert!(flock(&other, FlockOperation::NonBlockingLockShared).is_err());
        // A child of another test may have a copy of the descriptor for a moment.
        flock(&file, FlockOperation::Unlock).unwrap();
    }
    let said = site
        .run("flock data/db sh -c 'flock -w 0.2 mnt/db echo early || echo waited'; flock mnt/db echo got");
    assert_eq!(said, "waited\ngot\n");
    assert_eq!(site.run("flock mnt/db sh -c 'flock -n data/db echo free || echo held'"), "held\n");
    eventually("the lock ends with its file", || is_free("data/db"));

    let open = |path| File::options().read(true).write(true).open(path).unwrap();
    let (reading, writing) = (File::open(site.mounted("db")).unwrap(), open(site.mounted("db")));
    let direct = open(site.source("db"));
    fcntl_lock(&reading, FlockOperation::NonBlockingLockShared).unwrap();
    assert!(fcntl_lock(&direct, FlockOperation::NonBlockingLockExclusive).is_err());
    fcntl_lock(&writing, FlockOperation::NonBlockingLockExclusive).unwrap();
    assert!(fcntl_lock(&direct, FlockOperation::NonBlockingLockShared).is_err());
    drop(reading);
    fcntl_lock(&direct, FlockOperation::NonBlockingLockExclusive).unwrap();
    assert!(fcntl_lock(&writing, FlockOperation::NonBlockingLockShared).is_err());
}

/// With `--allow-other` every write goes through the daemon, and else the kernel may do it alone.
const BOTH_WAYS: [&str; 2] = ["--writable", "--writable --allow-other"];

#[test]
fn a_shared_mapping_reaches_the_source() {
    for flags in &BOTH_WAYS[..if is_root("a write through the daemon") { 2 } else { 1 }] {
        let site = Site::with(&[("pages", &[0; 10_000])]).mount(flags);
        let file = File::options().read(true).write(true).open(site.mounted("pages")).unwrap();
        // SAFETY: nothing else changes the file.
        let mut map = unsafe { memmap2::MmapMut::map_mut(&file) }.unwrap();
        map[4090..4100].fill(7);
        map.flush().unwrap();
        assert_eq!(fs::read(site.source("pages")).unwrap(), map[..], "{flags}");
    }
}

#[test]
fn a_full_disk_reaches_the_writer() {
    if !is_root("a full disk") {
        return;
    }
    for flags in BOTH_WAYS {
        let mut site = Site::new();
        site.run("mount -t tmpfs -o size=1m none data");
        site.unmount_later(&["data"]);
        let site = site.mount(flags);
        let (mut file, mut written) = (File::create(site.mounted("big")).unwrap(), 0);
        let error = loop {
            match file.write(&[1; 300_000]) {
                Ok(count) => written += count as u64,
                Err(error) => break error,
            }
        };
        assert_eq!(error.kind(), ErrorKind::StorageFull, "{flags}");
        assert_eq!(site.source("big").metadata().unwrap().len(), written, "{flags}");
    }
}

#[test]
fn a_killed_daemon_loses_no_write_that_it_acknowledged() {
    for flags in &BOTH_WAYS[..if is_root("a write through the daemon") { 2 } else { 1 }] {
        let site = Site::new().mount(flags);
        let (daemon, block) = (site.pid(), |n: u64| n.to_le_bytes().repeat(100));
        let acknowledged = std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let write = |n: u64| {
                    let file =
                        File::options().write(true).create(true).truncate(false).open(site.mounted("log"))?;
                    file.write_all_at(&block(n), n * 800)
                };
                (0..).take_while(|&n| write(n).is_ok()).count() as u64
            });
            eventually("some writes", || site.source("log").metadata().is_ok_and(|log| log.len() > 100_000));
            signal(daemon, "KILL");
            writer.join().unwrap()
        });
        assert!(acknowledged > 100);
        let expected: Vec<u8> = (0..acknowledged).flat_map(block).collect();
        assert!(fs::read(site.source("log")).unwrap().starts_with(&expected), "{flags}");
    }
}
