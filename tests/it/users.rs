//! Other users, tried as `nobody`.

use std::process::Output;

use crate::support::*;

/// The command is copied, as the build folder may be closed to others.
fn as_nobody(site: &Site, script: &str) -> Output {
    site.run("test -e twinfs || cp $TWINFS twinfs");
    site.sh(&format!("setpriv --reuid 65534 --regid 65534 --clear-groups env -u HOME sh -ec '{script}'"))
}

#[test]
fn by_default_only_the_owner_can_use_a_mount() {
    if is_root("the default for other users") {
        let site = Site::with(&[("a.csv", b"a,b\n1,2\n")]).mount("");
        for script in ["ls mnt", "cat mnt/a.parquet", "./twinfs status mnt"] {
            assert!(!as_nobody(&site, script).status.success(), "{script}");
        }
    }
}

#[test]
fn a_mount_works_without_root() {
    // For any other user, all the other tests show it.
    if !rustix::process::geteuid().is_root() {
        return;
    }
    let site = Site::with(&[("a.csv", b"a,b\n1,2\n")]);
    site.run("cp $TWINFS twinfs; mkdir mnt cache dev; chown 65534 mnt cache");
    // A container's /dev/fuse is often root's alone, so a namespace gets one with the usual mode.
    let device = "mount -t tmpfs tmpfs dev; mknod -m 666 dev/fuse c 10 229; mount --bind dev/fuse /dev/fuse";
    let user = "./twinfs mount data mnt --cache-dir cache; cat mnt/a.parquet || true; ./twinfs unmount mnt";
    let output = site.sh(&format!(
        "unshare -m sh -ec \"{device}; setpriv --reuid 65534 --regid 65534 --clear-groups sh -ec '{user}'\""
    ));
    assert_eq!(csv_of(&stdout(output)), "a,b\n1,2\n");
}

#[test]
fn under_allow_other_nobody_reads_more_than_in_the_source_folder() {
    if !is_root("--allow-other") {
        return;
    }
    const SECRET: &[u8] = b"hunter2,b\nhunter2,1\n";
    let site = Site::with(&[
        ("open.csv", b"a,b\n1,2\n"),
        ("closed.csv", SECRET),
        ("broken.csv", b"a,b\nhunter2,1,1\n"),
        ("denied.csv", SECRET),
        ("masked.csv", SECRET),
        ("k=1/inside.csv", SECRET),
    ]);
    site.run("chmod 600 data/closed.csv data/broken.csv; chmod 700 data/k=1; ln -s closed.csv data/link.csv");
    site.run("setfacl -m u:65534:- data/denied.csv; chown :65534 data/masked.csv; setfacl -m g::-,o::-,u:1:r data/masked.csv");
    let site = site.mount("--allow-other --set schema=union");
    site.sh("$TWINFS warm mnt");
    assert!(
        text(&site.read("closed.parquet")).contains("hunter2")
            && site.run("$TWINFS status mnt").contains("hunter2")
    );

    assert_eq!(csv_of(&stdout(as_nobody(&site, "cat mnt/open.parquet"))), "a,b\n1,2\n");
    assert!(!text(&stdout(as_nobody(&site, "./twinfs explain mnt/open.parquet"))).contains("hunter2"));
    let files = [
        "closed.csv",
        "closed.parquet",
        "closed.csv.parquet",
        "link.csv",
        "link.parquet",
        "denied.csv",
        "denied.parquet",
        "masked.csv",
        "masked.parquet",
        "k=1/inside.parquet",
        "broken.parquet",
    ];
    let tries = files.iter().flat_map(|file| {
        ["cat", "head", "./twinfs explain", "./twinfs warm", "./twinfs ddl --dialect spark"]
            .map(|tool| format!("{tool} mnt/{file}"))
    });
    for script in tries.chain(
        [
            "./twinfs status mnt",
            "cat mnt/.twinfs-progress",
            "cat cache/*/*",
            "cat log",
            "getfattr -n user.twinfs mnt/closed.parquet",
        ]
        .map(String::from),
    ) {
        let output = as_nobody(&site, &script);
        let said = text(&output.stdout) + &text(&output.stderr);
        assert!(
            !said.contains("hunter2") && (!output.status.success() || script.contains("warm mnt/link")),
            "{script}: {said}"
        );
    }
}
