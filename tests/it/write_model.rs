//! Random changes to a writable mount and to a plain folder, which have to agree, with twins read in between.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rand::prelude::*;

use crate::support::*;

const HEADER: &str = "id,word\n";

/// All rows are as long as the header, so any cut or overwrite at a multiple of that leaves a table.
fn rows(step: usize) -> String {
    format!("1{step:03},w{}\n", step % 10).repeat(1 + step % 3)
}

/// Returns what the caller would learn. `held` is a file that stays open from one change to the next.
fn change(
    kind: usize,
    (path, other): (&Path, &Path),
    step: usize,
    held: &mut Option<File>,
) -> io::Result<u64> {
    match kind {
        0..3 => fs::write(path, HEADER.to_owned() + &rows(step)),
        3 => File::options().append(true).open(path)?.write_all(rows(step).as_bytes()),
        4 => File::options().write(true).open(path)?.write_all_at(rows(step).as_bytes(), 8),
        5 => File::options().write(true).open(path)?.set_len(16),
        6 | 7 => fs::rename(path, other),
        8 => fs::hard_link(path, other),
        9 => fs::remove_file(path),
        10 => fs::set_permissions(path, fs::Permissions::from_mode(0o600 | step as u32 & 0o077)),
        11 | 12 => fs::create_dir(path.with_extension("").with_file_name(["p", "q"][step % 2])),
        13 => fs::remove_dir(path.parent().unwrap().join(["p", "q"][step % 2])),
        14 => fs::rename(path.with_file_name("p"), other.with_file_name(["p", "q"][step % 2])),
        15 => File::options().read(true).append(true).open(path).map(|file| *held = Some(file)),
        _ => {
            let mut file = held.as_ref().ok_or(io::ErrorKind::NotConnected)?;
            file.write_all(rows(step).as_bytes())?;
            let now = file.metadata()?;
            return Ok(now.len() * 100 + now.nlink());
        }
    }
    .map(|()| 0)
}

/// Each path below `top` but the listed twins, with its mode, its number of links and its text.
fn contents(top: &Path) -> BTreeMap<PathBuf, (u32, u64, String)> {
    let (mut found, mut folders) = (BTreeMap::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.extension().is_some_and(|extension| extension == "parquet") {
                assert!(path.with_extension("csv").exists(), "{path:?} has no source");
                continue;
            }
            let metadata = path.metadata().unwrap();
            let text = if metadata.is_dir() { String::new() } else { fs::read_to_string(&path).unwrap() };
            found.insert(
                path.strip_prefix(top).unwrap().to_owned(),
                (metadata.mode(), metadata.nlink(), text),
            );
            folders.extend(metadata.is_dir().then_some(path));
        }
    }
    found
}

fn agree(seed: u64, flags: &str) {
    let site = Site::new().mount(flags);
    fs::create_dir(site.path("plain")).unwrap();
    let (mut random, mut held, mut successes) = (StdRng::seed_from_u64(seed), [None, None], 0);
    for step in 0..500 {
        let mut name = || {
            let folder = ["", "", "", "p/", "p/", "q/", "p/q/"].choose(&mut random).unwrap();
            format!("{folder}{}", ["a.csv", "b.csv", "c.txt"].choose(&mut random).unwrap())
        };
        let (name, other, kind) = (name(), name(), random.random_range(0..18));
        let [plain, mounted] = [(0, "plain"), (1, "mnt")].map(|(side, top)| {
            let top = site.path(top);
            change(kind, (&top.join(&name), &top.join(&other)), step, &mut held[side])
                .map_err(|error| error.kind())
        });
        let context = format!("seed {seed}, step {step}: change {kind} of {name} and {other}");
        assert_eq!(mounted, plain, "{context}");
        successes += usize::from(plain.is_ok());
        let expected = contents(&site.path("plain"));
        assert_eq!(contents(&site.path("mnt")), expected, "{context}");
        assert_eq!(contents(&site.path("data")), expected, "{context}");
        for source in [name, other].iter().map(Path::new).filter(|name| name.extension().unwrap() == "csv") {
            let twin =
                fs::read_to_string(site.mounted(source.with_extension("tsv"))).map_err(|error| error.kind());
            let table = expected.get(source).map(|(.., text)| text.replace(',', "\t"));
            assert_eq!(twin, table.ok_or(io::ErrorKind::NotFound), "{context}");
        }
    }
    assert!(successes > 150, "only {successes} changes were made");
}

#[test]
fn random_changes_do_what_they_do_to_a_plain_folder() {
    agree(1, "--writable");
    agree(2, "--writable");
}

#[test]
fn so_do_those_that_go_through_the_daemon() {
    if is_root("a write through the daemon") {
        agree(3, "--writable --allow-other");
    }
}
