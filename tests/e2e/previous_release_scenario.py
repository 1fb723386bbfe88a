"""Clients and workers of the previous release against today's coordinator.

It needs that release's binary, so tests/run takes this file only by name:

NIGARI_PREVIOUS_BIN=path/to/released/nigari tests/run tests/e2e/previous_release_scenario.py
"""

import json
import shutil
import signal
from contextlib import contextmanager

import pytest

from harness import environment
from harness.state import instances
from harness.trial import HOSTS, SLOTS
from harness.waiting import wait_until

SMALL = """
    variable "release" { default = "one" }
    variable "token" {
      ephemeral = true
      default   = ""
    }
    module "named" {
      source = "./named"
      id     = terraform_data.first.id
    }
    resource "terraform_data" "first" { triggers_replace = var.release }
    resource "terraform_data" "second" {
      input = module.named.name
      provisioner "local-exec" { command = "echo ${var.release} | tee made.txt" }
    }
    output "agrees" { value = terraform_data.second.output == "${terraform_data.first.id}!" }
"""
NAMED = """
    variable "id" {
      validation {
        condition     = length(var.id) > 5
        error_message = "It is too short."
      }
    }
    output "name" { value = "${var.id}!" }
"""


@pytest.fixture
def today(monkeypatch):
    """Every command is the previous release's, except within `with today():`."""
    current = str(environment.nigari())
    monkeypatch.setenv("NIGARI_BIN", environment.required("NIGARI_PREVIOUS_BIN"))

    @contextmanager
    def today():
        with monkeypatch.context() as patch:
            patch.setenv("NIGARI_BIN", current)
            yield

    return today


@pytest.fixture
def upgraded(today, start_cluster):
    with today():
        return start_cluster(worker_flags=[f"-slots={SLOTS}"], coordinator_flags=["-lease=2s"])


@pytest.fixture
def small(project):
    project.write("main.tf", SMALL)
    project.write("named/main.tf", NAMED)


def runs(project):
    return project.nigari("runs", "list", "-json").json()


@pytest.mark.usefixtures("upgraded", "small", "each_backend")
def test_a_client_plans_applies_and_destroys(project):
    project.init()
    assert "2 to add" in project.plan("-detailed-exitcode", "-var=token=x", code=2).text
    assert "(local-exec): one" in project.apply().text
    assert project.read("made.txt") == "one\n"
    project.plan("-detailed-exitcode")
    project.plan("-var=release=two", "-out=saved")
    assert len(project.nigari("show", "-json", "saved").json()["resource_changes"]) == 2
    assert "1 added, 1 changed, 1 destroyed" in project.nigari("apply", "saved").text
    assert project.outputs() == {"agrees": True}
    assert "terraform_data.first" in project.nigari("runs", "show", "-json").text
    assert "2 destroyed" in project.destroy().text
    assert {run["status"] for run in runs(project)} == {"succeeded"}
    assert len(project.nigari("workers", "-json").json()) == 3


@pytest.mark.usefixtures("upgraded", "small")
def test_a_client_sees_errors_and_a_saved_plan_keeps_its_rules(project):
    project.write("named/main.tf", NAMED.replace("> 5", "> 500"))
    project.init()
    project.plan("-out=saved")
    assert "It is too short." in project.nigari("apply", "saved", code=1).text
    assert list(instances(project.state())) == ["terraform_data.first"]


@pytest.mark.usefixtures("upgraded", "small")
def test_a_client_approves_and_cancels(project):
    project.init()
    cancelled = project.start("apply", "-no-color")
    wait_until(lambda: [run["status"] for run in runs(project)] == ["awaiting-approval"], "the plan")
    project.nigari("runs", "cancel")
    assert cancelled.wait() == 1
    approved = project.start("apply", "-no-color")
    approved.wait_for_log("2 to add")
    approved.answer("yes")
    assert approved.wait() == 0, approved.log()


@pytest.mark.usefixtures("upgraded")
def test_a_client_gets_a_large_plan(project):
    project.write("main.tf", 'resource "terraform_data" "a" { input = format("%0400000d", 1) }')
    project.plan("-out=saved")
    assert "1 added" in project.nigari("apply", "saved").text


@pytest.mark.usefixtures("upgraded", "small")
def test_a_client_detaches_only_from_a_backend(project, state_server):
    project.init()
    assert "upgrade it" in project.apply("-detach", code=1).text
    project.write("backend.tf.json", state_server.backend())
    project.init()
    project.apply("-detach")
    project.nigari("runs", "attach")
    assert project.read("made.txt") == "one\n"


@pytest.mark.usefixtures("upgraded")
def test_a_state_file_lists_what_may_be_created_and_is_collected(project, trial):
    trial.start().kill()
    assert len(project.state()["nigari"]["doubts"]) >= HOSTS
    trial.ledger.release()
    wait_until(lambda: runs(project)[0]["status"] == "succeeded", "the run's end")
    trial.expect_exact()


@pytest.mark.usefixtures("upgraded")
def test_a_newer_client_goes_on_with_its_state_file(today, project, trial):
    trial.start().kill()
    with today():
        attached = project.start("runs", "attach", "-no-color")
        attached.wait_for_log("12 to add")
        trial.expect_finish(attached)


@pytest.mark.usefixtures("each_backend")
def test_a_client_follows_a_takeover(upgraded, trial):
    apply = trial.start()
    upgraded.restart_coordinator(0)
    trial.expect_finish(apply)


def test_a_client_repeats_no_create_when_redis_is_lost(upgraded, project, trial, valkey):
    trial.start().kill()
    upgraded.coordinators[0].kill()
    valkey.call("FLUSHALL")
    upgraded.restart_coordinator(0)
    trial.ledger.release()
    assert "upgrade it" in project.apply(code=1).text
    assert trial.ledger.repeated() == []


def test_a_state_file_does_not_go_back_with_redis(upgraded, project, trial, valkey, tmp_path):
    apply = trial.start()
    serial = project.state()["serial"]
    valkey.call("CONFIG", "SET", "auto-aof-rewrite-percentage", "0")
    shutil.copytree(valkey.process.folder, tmp_path / "earlier")
    trial.ledger.hold(lambda body: body["name"].endswith("host[0]"))
    wait_until(lambda: len(instances(project.state())) == trial.size - 1, "a later snapshot")
    assert project.state()["serial"] > serial
    upgraded.coordinators[0].kill()
    valkey.process.kill()
    shutil.copytree(tmp_path / "earlier", valkey.process.folder, dirs_exist_ok=True)
    valkey.restart()
    upgraded.restart_coordinator(0)
    apply.wait_for_log("Redis has lost its latest snapshots")
    trial.ledger.release()
    assert apply.wait() == 1
    assert len(instances(project.state())) == trial.size - 1
    assert trial.ledger.repeated() == []


@pytest.mark.usefixtures("upgraded")
def test_clients_of_both_releases_keep_each_other_out(today, project, trial, state_server):
    backend = {"address": f"{state_server.url}/state", "username": "ci", "password": "x"}
    project.write("backend.tf.json", json.dumps({"terraform": {"backend": {"http": backend}}}))
    with today():
        apply = trial.start()
    assert "locked" in project.apply(code=1).text
    assert "locked" in project.nigari("state", "rm", "restapi_object.network[0]", code=1).text
    attached = project.start("runs", "attach", "-no-color")
    attached.wait_for_log("12 to add")
    trial.expect_finish(apply)
    assert attached.wait() == 0


@pytest.mark.usefixtures("small")
def test_runs_with_the_same_files_do_not_share_a_bundle(today, start_cluster, project, state_server):
    project.write("backend.tf.json", state_server.backend())
    project.init()
    with today():
        cluster = start_cluster(workers=0)
    apply = project.start_apply()
    wait_until(lambda: [run["status"] for run in runs(project)] == ["planning"], "the first run")
    project.apply(code=1)
    with today():
        cluster.add_worker()
    assert apply.wait() == 0, apply.log()


# Workers.


@pytest.fixture
def released(today, start_cluster):
    return start_cluster(worker_flags=[f"-slots={SLOTS}"], coordinator_flags=["-lease=2s"])


def upgrade(process, today):
    with today():
        process.command = [environment.nigari(), *process.command[1:]]
    process.restart()


@pytest.mark.usefixtures("each_backend")
@pytest.mark.parametrize("is_answered", [False, True], ids=["running", "held"])
def test_a_rolling_upgrade_loses_nothing(today, released, trial, is_answered):
    apply = trial.start()
    released.coordinators[0].kill()
    if is_answered:
        trial.ledger.release()
    upgrade(released.coordinators[0], today)
    released.wait_for_workers(3)
    for worker in released.workers:
        worker.signal(signal.SIGTERM)
    trial.ledger.release()
    for worker in released.workers:
        assert worker.wait() == 0
        upgrade(worker, today)
    trial.expect_finish(apply)


@pytest.mark.usefixtures("small")
def test_a_worker_gets_no_new_work(today, released, project):
    upgrade(released.coordinators[0], today)
    released.wait_for_workers(3)
    with today():
        assert all("upgrade it" in worker["unfit"] for worker in project.nigari("workers", "-json").json())
        project.init()
        apply = project.start_apply()
        apply.wait_for_log("upgrade it")
        newer = released.add_worker()
        assert apply.wait() == 0, apply.log()
        steps = project.nigari("runs", "show", "-json").json()["steps"]
    assert {step["worker"].rpartition(":")[2] for step in steps} == {str(newer.pid)}
    assert not any(
        "lost the leader" in worker.log().rpartition("connected")[2] for worker in released.workers
    )


def test_a_worker_on_a_restored_directory_is_not_believed(today, released, trial, tmp_path):
    restored = released.workers[0]
    shutil.copytree(restored.folder, tmp_path / "copy")
    apply = trial.start()
    released.coordinators[0].kill()
    restored.kill()
    shutil.rmtree(restored.folder)
    shutil.copytree(tmp_path / "copy", restored.folder)
    restored.restart()
    upgrade(released.coordinators[0], today)
    with today():
        released.add_worker()
    released.wait_for_workers(4)
    trial.ledger.release()
    assert apply.wait() == 1
    trial.expect_recovery(doubts=SLOTS)


def test_a_workers_results_after_a_last_cancel_are_recorded_or_in_doubt(today, released, project, trial):
    apply = trial.start()
    upgrade(released.coordinators[0], today)
    released.wait_for_workers(3)
    while apply.running():
        project.nigari("runs", "cancel")
    trial.ledger.release()
    assert trial.ledger.ids().keys() == trial.doubts() | trial.recorded().keys()
