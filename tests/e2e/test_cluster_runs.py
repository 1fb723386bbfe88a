"""Runs on a cluster: their locks, and following, leaving and cancelling them."""

import json
import re
import signal

import pytest

from harness.ledger import CONFIGURATION
from harness.state import instances
from harness.trial import SLOTS
from harness.waiting import wait_until

ONE = 'resource "terraform_data" "a" {}\noutput "done" { value = true }'


@pytest.fixture
def cluster(start_cluster):
    return start_cluster(worker_flags=[f"-slots={SLOTS}"])


def latest(project):
    return project.nigari("runs", "show", "-json").json()


def wait_for_status(project, status):
    wait_until(lambda: latest(project)["status"] == status, f"a run that is {status}")


def test_a_second_client_and_tofu_are_kept_out(trial, project, cluster, each_backend):
    first = trial.start()
    refusal = project.apply(code=1).text
    assert all(words in refusal for words in ("locked", "Who:", "Created:", latest(project)["lock_id"]))
    project.tofu("init", "-input=false", code=None)
    assert "state lock" in project.tofu("plan", "-input=false", code=1).text
    second = project.start_apply("-lock-timeout=10m")
    second.wait_for_log("Waiting for the state's lock")
    trial.ledger.release()
    assert (first.wait(), second.wait()) == (0, 0)
    assert "0 added" in second.log()
    trial.expect_exact()


def test_clients_that_race_never_overlap_where_the_backend_has_no_lock(
    trial, project, cluster, state_server, new_project
):
    unlocked = json.dumps({"terraform": {"backend": {"http": {"address": f"{state_server.url}/state"}}}})
    project.write("backend.tf.json", unlocked)
    trial.prepare()
    other = new_project("other")
    other.env = project.env
    other.write("main.tf", CONFIGURATION)
    other.write("backend.tf.json", unlocked)
    other.init()
    racers = [each.start_apply("-lock-timeout=10m") for each in (project, other, project)]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert sorted(f"{trial.size} added" in racer.log() for racer in racers) == [False, False, True]
    trial.expect_exact()


def test_a_run_keeps_its_lock_without_its_client_until_force_unlock(trial, project, cluster, each_backend):
    trial.prepare()
    asking = project.start("apply", "-no-color")
    asking.wait_for_log("to add")
    asking.kill()
    assert "locked" in project.plan(code=1).text
    project.nigari("force-unlock", "-force", latest(project)["lock_id"])
    project.apply()
    trial.expect_exact()


def test_a_detached_run_is_collected_by_the_next_command(trial, project, cluster, each_backend):
    trial.prepare()
    run = re.search(r"\b[0-9a-f]{12}\b", project.apply("-detach").stdout)
    wait_for_status(project, "succeeded")
    assert run
    assert [each["id"] for each in project.nigari("runs", "list", "-json").json()] == [run[0]]
    assert len(latest(project)["steps"]) == trial.size
    trial.expect_exact()


def test_an_attached_client_approves_a_detached_run(project, cluster):
    project.write("main.tf", ONE)
    project.nigari("apply", "-detach")
    wait_for_status(project, "awaiting-approval")
    assert "1 added" in project.nigari("runs", "attach", stdin="yes\n").text
    assert list(instances(project.state())) == ["terraform_data.a"]
    assert not latest(project)["uncollected"]


def test_an_uncollected_result_does_not_overwrite_a_newer_state_file(project, cluster):
    project.write("main.tf", ONE)
    project.apply("-detach")
    wait_for_status(project, "succeeded")
    run = latest(project)["id"]
    project.tofu("apply", "-auto-approve")
    theirs = project.state()
    assert "moved on" in project.plan(code=1).text
    assert "terraform_data.a: exists" in project.nigari("runs", "discard", "-force", run).text
    project.plan("-detailed-exitcode")
    assert project.state() == theirs


@pytest.mark.parametrize("how", ["runs cancel", "Ctrl-C"])
def test_a_cancelled_run_finishes_what_it_runs(trial, project, cluster, how):
    apply = trial.start_until(lambda _: True, on_a_terminal=True)
    if how == "Ctrl-C":
        apply.ctrl_c()
    else:
        project.nigari("runs", "cancel")
    apply.wait_for_log("Interrupted")
    trial.ledger.release()
    assert apply.wait() == 1
    assert trial.recorded() == trial.ledger.ids()
    assert len(trial.recorded()) < trial.size
    assert latest(project)["status"] == "cancelled"


def kill_the_leader(cluster):
    next(each for each in cluster.coordinators if "a run was submitted" in each.log()).kill()


def test_a_new_leader_waits_for_what_is_never_stored(project, start_cluster):
    cluster = start_cluster(coordinators=2, workers=1, coordinator_flags=["-lease=2s"])
    project.write("main.tf", ONE + '\nvariable "key" { ephemeral = true }')
    project.nigari("apply", "-detach", "-var=key=k")
    wait_for_status(project, "awaiting-approval")
    kill_the_leader(cluster)
    attached = project.start("runs", "attach")
    attached.wait_for_log("var.key")
    attached.kill()
    assert "1 added" in project.nigari("runs", "attach", "-var=key=k", stdin="yes\n").text


def test_a_new_leader_gets_providers_back_from_a_worker(trial, project, start_cluster):
    cluster = start_cluster(
        coordinators=2, workers=1, coordinator_flags=["-lease=2s"], worker_flags=["-slots=1"]
    )
    trial.prepare()
    trial.ledger.hold()
    project.apply("-detach", "-spread=restapi_object")
    wait_until(lambda: trial.ledger.held == 1, "the first create")
    kill_the_leader(cluster)
    cluster.add_worker()
    wait_until(lambda: trial.ledger.held == 2, "a create by the new worker")
    trial.ledger.release()
    project.nigari("runs", "attach")
    trial.expect_exact()


def test_old_runs_are_forgotten(project, start_cluster, valkey):
    start_cluster(workers=1, coordinator_flags=["-keep-runs=1s"])
    before = int(valkey.call("DBSIZE"))
    project.write("main.tf", ONE)
    project.apply()
    wait_until(lambda: project.nigari("runs", "list", "-json").json() == [], "the run to be forgotten")
    assert int(valkey.call("DBSIZE")) == before


def test_cluster_up_gives_a_cluster_to_try(project):
    up = project.start("cluster", "up", "-workers=2")
    up.wait_for_log("export NIGARI_COORDINATOR")
    project.env |= dict(re.findall(r"(NIGARI_\w+)=(\S+)", up.log()))
    assert len(project.nigari("workers", "-json").json()) == 2
    project.write("main.tf", ONE)
    project.apply()
    assert project.outputs() == {"done": True}
    unsent = project.write("unsent", "")
    provisioner = f'provisioner "local-exec" {{ command = "cat {unsent}" }}'
    project.write("../elsewhere/main.tf", f'resource "terraform_data" "a" {{\n{provisioner}\n}}')
    assert "-include=" in project.nigari("-chdir=../elsewhere", "apply", "-auto-approve", code=1).text
    up.signal(signal.SIGINT)
    assert up.wait() == 0
    assert "cannot be reached" in project.nigari("workers", code=1).text
