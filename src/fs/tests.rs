use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::sync::Arc;

use super::*;

fn root_with_links(links: Links, own_mount: OwnMount) -> (tempfile::TempDir, Arc<Root>) {
    let dir = tempfile::tempdir().unwrap();
    let top = dir.path().canonicalize().unwrap();
    fs::create_dir_all(top.join("data/day")).unwrap();
    fs::write(top.join("data/day/x.csv"), "inside").unwrap();
    fs::write(top.join("outside.csv"), "out").unwrap();
    symlink("day", top.join("data/today")).unwrap();
    symlink("today/../../outside.csv", top.join("data/relative")).unwrap();
    symlink(top.join("data/relative"), top.join("data/absolute")).unwrap();
    symlink("/proc/version", top.join("data/elsewhere")).unwrap();
    symlink("circle", top.join("data/circle")).unwrap();
    (dir, Root::new(top.join("data"), links, own_mount))
}

fn tied(root: &Root, folder: &Arc<Dentry>, name: &str) -> Arc<Dentry> {
    let file = folder.location().join(name).path_fd().unwrap();
    Place::new(folder, name.as_ref()).tied_to(&file, root.identity(&file.metadata().unwrap()))
}

fn errno<T>(result: io::Result<T>) -> Option<i32> {
    result.err()?.raw_os_error()
}

#[test]
fn links_are_followed_as_the_kernel_would() {
    let (_dir, root) = root_with_links(Links::Follow, OwnMount::default());
    assert_eq!(root.join("today/x.csv").open_regular().unwrap().1.size, 6);
    let (stamp, name) = root.join("absolute").target().unwrap();
    assert_eq!(stamp.size, 3);
    assert_eq!(name.unwrap(), "outside.csv");
    assert!(root.join("absolute").stamp().unwrap().kind.is_symlink());
    assert!(root.join("elsewhere").open_regular().is_ok());
    assert_eq!(errno(root.join("circle").target()), Some(libc::ELOOP));
}

#[test]
fn a_refused_link_is_still_seen_but_leads_nowhere() {
    let (_dir, root) = root_with_links(Links::Refuse, OwnMount::default());
    assert_eq!(root.join("today").path_fd().unwrap().read_link().unwrap(), b"day");
    assert_eq!(errno(root.join("today/x.csv").stamp()), Some(libc::ELOOP));
    assert_eq!(errno(root.join("relative").open_regular()), Some(libc::ELOOP));
}

#[test]
fn no_link_leads_into_the_own_mount() {
    let own_mount = OwnMount::default();
    own_mount.set(fs::metadata("/proc").unwrap().dev());
    let (_dir, root) = root_with_links(Links::Follow, own_mount);
    assert_eq!(errno(root.join("elsewhere").open_regular()), Some(libc::ELOOP));
    assert!(root.join("absolute").open_regular().is_ok());
}

#[test]
fn an_anchored_location_does_not_lead_into_the_folder_that_took_its_place() {
    let (_dir, root) = root_with_links(Links::Refuse, OwnMount::default());
    let file = tied(&root, &Dentry::of_root(root.clone()), "day").location().join("x.csv");
    assert!(file.open_regular().is_ok());
    // The new folder may well get the old one's inode number.
    std::thread::sleep(std::time::Duration::from_millis(20));
    fs::remove_dir_all(root.path().join("day")).unwrap();
    fs::create_dir(root.path().join("day")).unwrap();
    fs::write(root.path().join("day/x.csv"), "secret").unwrap();
    assert_eq!(errno(file.open_regular()), Some(libc::ESTALE));
    assert_eq!(errno(file.parent().unwrap().read_dir()), Some(libc::ESTALE));
    assert!(root.join("day/x.csv").open_regular().is_ok());
}

#[test]
fn what_is_below_a_renamed_folder_moves_with_it() {
    let (_dir, root) = root_with_links(Links::Follow, OwnMount::default());
    let top = Dentry::of_root(root.clone());
    let day = tied(&root, &top, "day");
    let (file, location) = (tied(&root, &day, "x.csv"), day.location().join("x.csv"));
    let rename = || fs::rename(root.path().join("day"), root.path().join("night"));
    Dentry::renaming(&[(day.clone(), Place::new(&top, "night".as_ref()))], rename).unwrap();
    assert_eq!(file.path().to_str(), Some("night/x.csv"));
    assert_eq!(file.open().unwrap().metadata().unwrap().len(), 6);
    assert!(location.open_regular().is_ok());
}

#[test]
fn no_folder_is_taken_to_be_below_itself() {
    let (_dir, root) = root_with_links(Links::Follow, OwnMount::default());
    fs::create_dir(root.path().join("day/hour")).unwrap();
    let day = tied(&root, &Dentry::of_root(root.clone()), "day");
    let hour = tied(&root, &day, "hour");
    day.found_at(Place::new(&hour, "day".as_ref()));
    assert_eq!(hour.path().to_str(), Some("day/hour"));
}
