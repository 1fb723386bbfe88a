"""A worker in a second network namespace is cut off from the coordinator, but not from the API.

test_faults.py runs this file inside a network namespace that it has made.
"""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import environment
from harness.cluster import Cluster
from harness.processes import Processes
from harness.trial import HOSTS, SLOTS, Trial, is_host
from harness.waiting import wait_until


def shell(script: str, *prefix: str) -> None:
    subprocess.run([*prefix, "sh", "-ec", script], check=True)


def link_up(name: str, address: str) -> str:
    carries_loopback = f"echo 1 > /proc/sys/net/ipv4/conf/{name}/route_localnet"
    return f"ip address add {address}/24 dev {name}; {carries_loopback}; ip link set {name} up"


@pytest.fixture(autouse=True)
def own_network() -> None:
    assert "UP" not in subprocess.check_output(["ip", "link", "show", "lo"], text=True), "not a new namespace"
    shell("ip link set lo up")


def test_a_cut_off_worker_finishes_starts_nothing_and_delivers_later(
    trial: Trial, start_cluster: Callable[..., Cluster], processes: Processes
) -> None:
    flags = [f"-slots={SLOTS}"]
    cluster = start_cluster(workers=2, coordinator_flags=["-worker-grace=3s"], worker_flags=flags)

    far = processes.start("namespace", ["unshare", "--net", "sleep", "infinity"])
    there = Path(f"/proc/{far.pid}/ns/net")
    wait_until(lambda: there.readlink() != Path(f"/proc/{os.getpid()}/ns/net").readlink(), "the namespace")
    enter = ["nsenter", f"--net={there}"]
    # The far side has no loopback of its own, and reaches the near side's servers across the link.
    shell(f"ip link add near type veth peer name far netns {far.pid}; {link_up('near', '192.0.2.1')}")
    shell(f"{link_up('far', '192.0.2.2')}; ip route add 127.0.0.1 via 192.0.2.1", *enter)
    processes.start("worker", [*enter, environment.nigari(), "worker", "-data-dir=.", *flags], cluster.env)
    cluster.wait_for_workers(3)

    apply = trial.start_until(lambda body: not is_host(body))
    near_rule, far_rule = (
        f"to 192.0.2.2 sport {cluster.ports[0]} blackhole",
        f"dport {cluster.ports[0]} blackhole",
    )
    shell(f"ip rule add {near_rule}")
    shell(f"ip rule add {far_rule}", *enter)
    trial.ledger.release()
    assert apply.wait() == 1
    assert len(trial.doubts()) == SLOTS
    assert len(trial.ledger.objects) == 2 * HOSTS - SLOTS

    shell(f"ip rule delete {near_rule}")
    shell(f"ip rule delete {far_rule}", *enter)
    wait_until(lambda: not trial.doubts(), "the late results")
    trial.project.apply()
    trial.expect_exact()
