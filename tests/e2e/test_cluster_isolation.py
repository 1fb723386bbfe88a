"""One run cannot hurt another: by its memory, by not ending, or by what it leaves in Redis."""

import os
import signal

import pytest

from harness.cluster import terms
from harness.processes import children
from harness.waiting import wait_until

ONE = 'resource "terraform_data" "a" {}'
GREEDY = """
locals {
  page  = format("%100000s", "x")
  pages = [for a in range(1000) : [for b in range(1000) : "${local.page}${a}${b}"]]
}
resource "terraform_data" "a" { input = length(local.pages) }
"""
ENDLESS = """
locals {
  n       = range(1000)
  sums    = [for a in local.n : sum([for b in local.n : length([for c in local.n : c if a + b == c])])]
}
resource "terraform_data" "a" { input = sum(local.sums) }
"""


def latest(project):
    return project.nigari("runs", "show", "-json").json()


def wait_for_status(project, status):
    wait_until(lambda: latest(project)["status"] == status, f"a run that is {status}")


def test_a_run_over_its_memory_budget_fails_alone(project, start_cluster):
    cluster = start_cluster(workers=1, coordinator_flags=["-run-memory=100MB"])
    project.write("main.tf", GREEDY)
    assert "-run-memory" in project.apply(code=1).text
    project.write("main.tf", ONE)
    assert "1 added" in project.apply().text
    assert len(terms(cluster.leader())) == 1


def test_one_cancel_ends_an_evaluation(project, start_cluster):
    start_cluster(workers=1)
    project.write("main.tf", ENDLESS)
    project.apply("-detach")
    wait_for_status(project, "planning")
    project.nigari("runs", "cancel", latest(project)["id"])
    wait_for_status(project, "cancelled")
    project.write("main.tf", ONE)
    assert "1 added" in project.apply().text


def test_a_run_that_two_leaders_die_with_is_failed(project, start_cluster):
    cluster = start_cluster(workers=1, coordinator_flags=["-lease=2s"])
    project.write("main.tf", ENDLESS)
    project.apply("-detach")
    wait_for_status(project, "planning")
    cluster.restart_coordinator(0)
    wait_until(lambda: latest(project)["takeovers"] == 1, "a takeover")
    cluster.restart_coordinator(0)
    assert (
        "keeps taking its coordinator down"
        in project.nigari("runs", "attach", latest(project)["id"], code=1).text
    )
    project.write("main.tf", ONE)
    assert "1 added" in project.apply().text


@pytest.mark.parametrize("how", ["cancel", "force-unlock"])
def test_a_run_ends_though_its_provider_is_frozen(trial, project, start_cluster, each_backend, how):
    cluster = start_cluster(workers=1)
    trial.prepare()
    trial.ledger.hold(lambda _: True)
    apply = project.start_apply("-parallelism=1")
    apply.wait_for(lambda: trial.ledger.held == 1, "the first create")
    for plugin in children(cluster.workers[0].pid):
        os.kill(plugin, signal.SIGSTOP)
    if how == "cancel":
        for _ in range(3):
            project.nigari("runs", "cancel", latest(project)["id"])
    else:
        apply.kill()
        project.nigari("force-unlock", "-force", latest(project)["lock_id"])
    wait_until(lambda: latest(project)["ended"], "the run's end")
    apply.wait()
    trial.expect_recovery(doubts=1)


def test_an_approval_expires_and_frees_the_state(project, start_cluster):
    start_cluster(workers=1, coordinator_flags=["-approval-timeout=1s"])
    project.write("main.tf", ONE)
    asking = project.start("apply", "-no-color")
    assert asking.wait() == 1
    assert "approval has expired" in asking.log()
    assert "1 added" in project.apply().text


def test_a_coordinator_waits_for_redis(project, start_cluster, valkey):
    cluster = start_cluster(workers=1, coordinator_flags=["-lease=2s"])
    valkey.process.kill()
    cluster.restart_coordinator(0)
    cluster.coordinators[0].wait_for_log("waiting")
    valkey.restart()
    project.write("main.tf", ONE)
    assert "1 added" in project.apply().text


def test_an_ended_run_keeps_little_but_its_timeline(project, start_cluster, valkey):
    start_cluster(workers=1)
    project.write(
        "main.tf", 'resource "terraform_data" "a" {\n count = 300\n input = format("%2000s", count.index)\n}'
    )
    assert "300 to add" in project.plan().text
    keys = valkey.call("KEYS", "*").split()
    assert 0 < sum(int(valkey.call("MEMORY", "USAGE", key, "SAMPLES", "0") or 0) for key in keys) < 100_000
    assert "left out" in project.nigari("runs", "attach", latest(project)["id"]).text
