//! Tests of the local backend on a real directory.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use nigari_state::State;

use crate::{BackendConfig, Error, LockInfo, StateStore};

fn open(dir: &Path) -> Box<dyn StateStore> {
    BackendConfig::implied(dir).unwrap().locate("default").open().unwrap()
}

fn state(serial: u64) -> State {
    let mut state = State::with_new_lineage();
    state.serial = serial;
    state
}

fn serial_in(path: &Path) -> u64 {
    nigari_state::file::read(&fs::read(path).unwrap()).unwrap().serial
}

#[test]
fn the_lock_survives_writes_and_other_descriptors() {
    let dir = tempfile::tempdir().unwrap();
    let (mut first, mut second) = (open(dir.path()), open(dir.path()));
    let info = LockInfo::new("apply");
    first.try_lock(&info).unwrap();
    for serial in 1..4 {
        first.write(&state(serial)).unwrap();
        assert_eq!(second.read().unwrap().unwrap().serial, serial);
        let refusal = second.try_lock(&LockInfo::new("plan"));
        assert!(matches!(refusal, Err(Error::Locked(Some(holder))) if holder.id == info.id));
    }
    first.unlock().unwrap();
    second.try_lock(&LockInfo::new("plan")).unwrap();
}

#[test]
fn a_lock_alone_leaves_no_file() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = open(dir.path());
    store.try_lock(&LockInfo::new("plan")).unwrap();
    assert!(store.read().unwrap().is_none());
    store.unlock().unwrap();
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_backup_is_the_state_before_the_run() {
    let dir = tempfile::tempdir().unwrap();
    open(dir.path()).write(&state(1)).unwrap();
    let mut store = open(dir.path());
    store.write(&state(2)).unwrap();
    store.write(&state(3)).unwrap();
    assert_eq!(serial_in(&dir.path().join("terraform.tfstate.backup")), 1);
}

#[test]
fn a_state_that_moved_on_is_not_overwritten() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = open(dir.path());
    store.read().unwrap();
    open(dir.path()).write(&state(7)).unwrap();
    assert!(matches!(store.write(&state(1)), Err(Error::Conflict(_))));
    assert_eq!(serial_in(&dir.path().join("terraform.tfstate")), 7);
}

#[test]
fn whoever_waited_on_a_replaced_file_cannot_take_it_for_the_state() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = open(dir.path());
    store.try_lock(&LockInfo::new("apply")).unwrap();
    store.write(&state(1)).unwrap();
    let mut waiter = File::open(dir.path().join("terraform.tfstate")).unwrap();
    store.write(&state(2)).unwrap();
    store.unlock().unwrap();
    let mut stale = Vec::new();
    waiter.read_to_end(&mut stale).unwrap();
    assert!(nigari_state::file::read(&stale).is_err());
}

#[test]
fn a_write_keeps_links_and_permissions() {
    let dir = tempfile::tempdir().unwrap();
    let real = dir.path().join("real");
    fs::write(&real, "").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real", dir.path().join("terraform.tfstate")).unwrap();
    open(dir.path()).write(&state(1)).unwrap();
    assert_eq!(serial_in(&real), 1);
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_workspace_name_cannot_leave_its_folder() {
    let backend = BackendConfig::implied(Path::new(".")).unwrap();
    for name in ["..", "a/b", ""] {
        assert!(matches!(backend.locate(name).open(), Err(Error::Config(_))));
    }
}

#[test]
fn a_file_with_another_name_is_overwritten_under_its_lock() {
    let dir = tempfile::tempdir().unwrap();
    let (path, link) = (dir.path().join("terraform.tfstate"), dir.path().join("link"));
    open(dir.path()).write(&state(100)).unwrap();
    fs::hard_link(&path, &link).unwrap();
    let mut store = open(dir.path());
    store.try_lock(&LockInfo::new("apply")).unwrap();
    for state in [state(100_000), state(1)] {
        store.write(&state).unwrap();
        assert_eq!(fs::read(&link).unwrap(), nigari_state::file::to_vec(&state).unwrap());
        assert!(matches!(open(dir.path()).try_lock(&LockInfo::new("plan")), Err(Error::Locked(_))));
    }
}
