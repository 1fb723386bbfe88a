use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use super::*;

fn waiting_for_input() -> Child {
    Command::new("cat").stdin(Stdio::piped()).spawn().unwrap()
}

#[test]
fn the_portable_tether_kills_only_if_its_holder_dies() {
    let mut released = waiting_for_input();
    drop(portable::Tether::attach(Pid::from_child(&released)).unwrap());
    assert!(released.wait().unwrap().success());

    let mut command = Command::new("sleep");
    portable::Tether::prepare(command.arg("600"));
    let mut orphan = command.spawn().unwrap();
    let mut tether = portable::Tether::attach(Pid::from_child(&orphan)).unwrap();
    // As the kernel does with the descriptors of a process that dies.
    drop(tether.0.stdin.take());
    assert_eq!(orphan.wait().unwrap().signal(), Some(libc::SIGKILL));
}

#[test]
fn both_forms_find_a_processs_family() {
    let mut shell = Command::new("sh")
        .args(["-c", r#"sh -c 'echo $$; read line'; true"#])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let inner = BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let root = Pid::from_child(&shell);
    for parents in [parents(), portable::parents()] {
        assert_eq!(family(root, parents), [root, pid(&inner).unwrap()]);
    }
    shell.wait().unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn memory_is_short_on_the_machine_or_in_the_container() {
    let root = tempfile::tempdir().unwrap();
    let is_short_after = |path: &str, text: &str| {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        linux::is_short_under(root.path())
    };
    assert!(is_short_after("proc/meminfo", "MemTotal: 1000 kB\nMemFree: 1 kB\nMemAvailable: 99 kB\n"));
    assert!(!is_short_after("proc/meminfo", "MemTotal: 1000 kB\nMemFree: 1 kB\nMemAvailable: 500 kB\n"));
    is_short_after("sys/fs/cgroup/memory.current", "990\n");
    is_short_after("sys/fs/cgroup/memory.stat", "anon 970\ninactive_file 10\nactive_file 10\n");
    assert!(!is_short_after("sys/fs/cgroup/memory.max", "max\n"));
    assert!(is_short_after("sys/fs/cgroup/memory.max", "1000\n"));
    assert!(!is_short_after("sys/fs/cgroup/memory.stat", "anon 400\ninactive_file 300\nactive_file 290\n"));
}
