//! Other users in a writable mount, tried as `nobody`.

use crate::support::*;
use crate::users::{as_nobody, set_acl};

const TABLE: &[u8] = b"a,b\n1,2\n";

#[test]
fn a_new_file_belongs_to_its_caller() {
    if !is_root("the owner of a new file") {
        return;
    }
    let site = Site::with(&[("open/sales/1.csv", TABLE), ("team/keep", b"")]);
    site.run("chown -R 65534 data/open; chgrp 4242 data/team; chmod 2770 data/team");
    let site = site.mount("--writable --allow-other");
    stdout(as_nobody(
        &site,
        "cd mnt/open; umask 077; echo >file; mkdir folder; ln -s file link; echo >sales.csv",
    ));
    assert_eq!(
        site.run("cd data/open; stat -c '%u:%g %a' file folder link sales.csv"),
        "65534:65534 600\n65534:65534 700\n65534:65534 777\n65534:65534 600\n"
    );
    site.run("setpriv --reuid 65534 --regid 65534 --groups 4242 touch mnt/team/new; touch mnt/by-root");
    assert_eq!(site.run("stat -c '%u:%g' data/team/new data/by-root"), "65534:4242\n0:0\n");
    let as_user = "./twinfs mount data/open --allow-other";
    assert_refused(&as_nobody(&site, as_user), &["needs root"]);
}

#[test]
fn a_caller_can_do_just_what_it_could_without_the_mount() {
    if !is_root("the rights of other users") {
        return;
    }
    let attempts = [
        "echo x >>roots",
        "cat secret",
        "cat closed/a",
        "echo >new",
        "mkdir new",
        "rm -f roots",
        "mv roots open/",
        "chmod 666 roots",
        "chown 0 open/own",
        "chgrp 0 open/own",
        "touch roots",
        "truncate -s 0 roots",
        "rm -f sticky/roots",
        "mv sticky/roots sticky/b",
        "ln secret open/hard",
        "echo >sticky/own",
        "ln -s ../secret open/soft; cat open/soft",
        "ln -s ../roots open/soft; echo >>open/soft",
        "cat denied",
        "echo x >>denied",
        "cat granted",
        "echo x >>granted",
        "echo x >>open/own",
        "echo x >>setuid; test ! -u setuid",
        "touch setuid",
        "touch -d 2001-01-01 setuid",
        "mknod open/disk b 8 0",
    ];
    let mut site = Site::new();
    site.remount("--writable --allow-other");
    let mut allowed = 0;
    for (at, attempt) in attempts.iter().enumerate() {
        let outcomes = [("data", "direct"), ("mnt", "mounted")].map(|(top, way)| {
            let folder = format!("{way}{at}");
            site.run(&format!(
                "mkdir data/{folder}; cd data/{folder}; mkdir -m 700 closed; mkdir -m 777 open; mkdir -m 1777 sticky
                 for file in roots secret closed/a open/own sticky/roots denied granted setuid; do echo 1 >$file; done
                 chmod 600 secret; chmod 4777 setuid; chown 65534 open/own"
            ));
            set_acl(&site, &format!("{folder}/denied"), (65534, 0), 6, 6);
            set_acl(&site, &format!("{folder}/granted"), (65534, 6), 0, 0);
            let output = as_nobody(&site, &format!("cd {top}/{folder}; {attempt}"));
            let left = site.run(&format!("cd data/{folder}; find . -printf '%p %U %G %m %s\\n' | sort"));
            (output.status.success(), text(&output.stdout), left)
        });
        assert_eq!(outcomes[1], outcomes[0], "{attempt}");
        allowed += usize::from(outcomes[0].0);
    }
    assert!((6..10).contains(&allowed), "{allowed} were allowed");
}
