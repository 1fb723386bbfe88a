"""On a cluster: one process is killed or frozen in mid-apply, and the API's ledger judges the outcome."""

import json
import signal
import sys
from pathlib import Path

import pytest

from harness import environment
from harness.cluster import Cluster
from harness.processes import signal_tree
from harness.sentinel import Sentinel
from harness.state import objects
from harness.trial import HOSTS, SLOTS, SPREAD, is_host
from harness.waiting import wait_until


def options(grace="10m", coordinators=1):
    flags = ["-lease=3s", f"-worker-grace={grace}"]
    return {"coordinators": coordinators, "coordinator_flags": flags, "worker_flags": [f"-slots={SLOTS}"]}


@pytest.mark.usefixtures("each_backend")
def test_a_standby_takes_over_from_a_killed_coordinator(trial, start_cluster):
    cluster = start_cluster(**options(coordinators=2))
    apply = trial.start()
    cluster.leader().kill()
    trial.expect_finish(apply)
    assert f"{trial.size} added" in apply.log()


@pytest.mark.usefixtures("each_backend")
def test_a_frozen_coordinator_does_no_harm_when_it_wakes(trial, start_cluster):
    cluster = start_cluster(**options(coordinators=2))
    apply = trial.start_until(lambda body: not is_host(body))
    zombie = cluster.leader()
    zombie.signal(signal.SIGSTOP)
    trial.ledger.hold(is_host)
    apply.wait_for(lambda: len(trial.ledger.objects) == trial.size, "the standby went on")
    zombie.signal(signal.SIGCONT)
    zombie.wait_for_log("standing by")
    trial.expect_finish(apply)


def test_a_takeover_while_waiting_for_approval_keeps_the_plan(trial, project, start_cluster):
    cluster = start_cluster(**options())
    trial.prepare()
    apply = project.start("apply", "-no-color", SPREAD)
    apply.wait_for_log("Enter a value")
    cluster.restart_coordinator(0)
    apply.answer("yes")
    trial.expect_finish(apply)


def test_a_takeover_while_planning_plans_again(trial, project, start_cluster):
    cluster = start_cluster(**options(), workers=0)
    trial.prepare()
    apply = project.start_apply(SPREAD)
    apply.wait_for_log("a worker in the pool")
    cluster.restart_coordinator(0)
    cluster.add_worker()
    trial.expect_finish(apply)


def test_a_destroy_keeps_its_order_across_a_takeover(trial, project, start_cluster):
    cluster = start_cluster(**options())
    trial.prepare()
    project.apply(SPREAD)
    destroy = trial.start("-destroy")
    cluster.restart_coordinator(0)
    trial.ledger.release()
    assert destroy.wait() == 0, destroy.log()
    assert (trial.ledger.violations, trial.ledger.objects, trial.recorded()) == ([], {}, {})


def test_nothing_starts_while_redis_is_away(trial, start_cluster, valkey):
    cluster = start_cluster(**options())
    apply = trial.start_until(lambda body: not is_host(body))
    valkey.process.kill()
    trial.ledger.release()
    cluster.coordinators[0].wait_for_log("waiting: Redis")
    assert len(trial.ledger.objects) == HOSTS
    valkey.restart()
    trial.expect_finish(apply)


def test_a_run_goes_on_through_a_sentinel_failover(trial, project, processes):
    sentinel = Sentinel(processes)
    project.env |= Cluster(processes, sentinel.url, **options()).client_env
    apply = trial.start_until(lambda body: not is_host(body))
    sentinel.primary.process.kill()
    trial.expect_finish(apply)
    assert sentinel.primary_port() == sentinel.replica.port


def test_a_redis_that_could_lose_data_is_named_at_start(start_cluster, valkey):
    valkey.call("CONFIG", "SET", "appendonly", "no", "maxmemory-policy", "allkeys-lru")
    coordinator = start_cluster(workers=0).coordinators[0]
    coordinator.wait_for_log("appendonly yes")
    coordinator.wait_for_log("maxmemory-policy noeviction")


def test_a_crashed_plugin_leaves_its_creates_in_doubt(trial, start_cluster):
    cluster = start_cluster(**options())
    apply = trial.start()
    for plugin in cluster.workers[0].children():
        signal_tree(plugin, signal.SIGKILL)
    trial.ledger.release()
    assert apply.wait() == 1
    trial.expect_recovery(SLOTS)


def test_a_drained_worker_finishes_first(trial, start_cluster):
    cluster = start_cluster(**options())
    apply = trial.start_until(lambda body: not is_host(body))
    cluster.workers[0].signal(signal.SIGTERM)
    trial.expect_finish(apply)
    assert cluster.workers[0].wait() == 0


def test_a_worker_that_returns_within_its_grace_loses_nothing(trial, start_cluster):
    cluster = start_cluster(**options())
    apply = trial.start()
    cluster.workers[0].signal_tree(signal.SIGSTOP)
    trial.ledger.release()
    cluster.wait_for_workers(2)
    cluster.workers[0].signal_tree(signal.SIGCONT)
    trial.expect_finish(apply)


@pytest.mark.usefixtures("each_backend")
def test_results_that_come_after_the_run_settle_its_doubts(trial, start_cluster):
    cluster = start_cluster(**options(grace="3s"))
    apply = trial.start()
    cluster.workers[0].signal_tree(signal.SIGSTOP)
    trial.ledger.release()
    assert apply.wait() == 1
    assert len(trial.doubts()) == SLOTS
    cluster.workers[0].signal_tree(signal.SIGCONT)
    wait_until(lambda: not trial.doubts(), "the late results")
    trial.expect_exact()


def test_a_late_result_for_an_instance_that_was_created_again_is_deposed(trial, project, start_cluster):
    cluster = start_cluster(**options(grace="3s"))
    apply = trial.start()
    cluster.workers[0].signal_tree(signal.SIGSTOP)
    trial.ledger.release()
    assert apply.wait() == 1
    for address in trial.doubts():
        project.nigari("resolve", "-retry", address)
    project.apply()
    assert len(trial.ledger.repeated()) == SLOTS
    cluster.workers[0].signal_tree(signal.SIGCONT)
    wait_until(
        lambda: sum("deposed" in entry for *_, entry in objects(trial.stored())) == SLOTS, "the late results"
    )
    project.apply()
    trial.expect_exact()


def test_a_lost_worker_leaves_only_its_own_creates_in_doubt(trial, start_cluster):
    cluster = start_cluster(**options(grace="3s"))
    apply = trial.start()
    cluster.workers[0].kill()
    trial.ledger.release()
    assert apply.wait() == 1
    trial.expect_recovery(SLOTS)


@pytest.mark.usefixtures("each_backend")
def test_a_run_goes_on_without_its_client(trial, project, start_cluster):
    start_cluster(**options())
    trial.start_until(lambda body: not is_host(body)).kill()
    trial.ledger.release()
    wait_until(lambda: len(trial.ledger.objects) == trial.size, "the run to go on")
    project.nigari("runs", "attach")
    trial.expect_exact()


REPLACED = """
terraform {
  required_providers {
    restapi = { source = "hashicorp/restapi" }
  }
}

variable "api" {}
variable "size" {}
variable "log" {}
variable "generation" {}

provider "restapi" {
  uri                  = var.api
  write_returns_object = true
}

resource "terraform_data" "generation" {
  input = var.generation
}

resource "restapi_object" "host" {
  count                   = var.size / 2
  path                    = "/objects"
  ignore_server_additions = true
  data                    = jsonencode({ name = "host ${count.index}", generation = var.generation })

  lifecycle {
    create_before_destroy = true
    replace_triggered_by  = [terraform_data.generation]
  }

  provisioner "local-exec" {
    command = "echo ${self.id} >> '${var.log}'; while [ -e '${var.log}.hold' ]; do sleep 0.05; done"
  }
}
"""


def hosts(trial):
    return [entry for _, resource, entry in objects(trial.stored()) if resource["name"] == "host"]


@pytest.mark.parametrize("moment", ["creating", "provisioning", "deleting"])
def test_replacements_with_provisioners_survive_a_takeover(trial, project, start_cluster, tmp_path, moment):
    cluster = start_cluster(**options())
    log, hold, ledger = tmp_path / "log", tmp_path / "log.hold", trial.ledger
    project.write("main.tf", REPLACED)
    project.env["TF_VAR_log"] = str(log)
    trial.prepare()
    project.apply(SPREAD, "-var=generation=old")
    log.write_text("")

    if moment == "provisioning":
        hold.touch()
        apply = project.start_apply(SPREAD, "-var=generation=new")
        apply.wait_for(log.read_text, "a provisioner began")
    else:
        held = "new" if moment == "creating" else "old"
        ledger.hold(lambda body: body["generation"] == held)
        apply = project.start_apply(SPREAD, "-var=generation=new")
        apply.wait_for(lambda: ledger.held, "the API held a change")
    cluster.restart_coordinator(0)
    hold.unlink(missing_ok=True)
    ledger.release()

    assert apply.wait() == 0, apply.log()
    assert [created.body["generation"] for created in ledger.all()] == ["new"] * HOSTS
    assert sorted(log.read_text().split()) == sorted(ledger.objects)
    entries = hosts(trial)
    assert sorted(entry["attributes"]["id"] for entry in entries) == sorted(ledger.objects)
    assert not any("deposed" in entry or "status" in entry for entry in entries), json.dumps(entries)


def test_a_killed_replacement_keeps_both_objects(trial, project, tmp_path):
    log, hold = tmp_path / "log", tmp_path / "log.hold"
    project.write("main.tf", REPLACED)
    project.env["TF_VAR_log"] = str(log)
    trial.prepare()
    project.apply("-var=generation=old")
    log.write_text("")
    hold.touch()
    apply = project.start_apply("-var=generation=new")
    apply.wait_for(lambda: len(log.read_text().split()) == HOSTS, "every provisioner began")
    apply.kill()
    hold.unlink()

    entries = hosts(trial)
    assert sorted(entry["attributes"]["id"] for entry in entries) == sorted(trial.ledger.objects)
    assert sum("deposed" in entry for entry in entries) == HOSTS
    assert sum(entry.get("status") == "tainted" for entry in entries) == HOSTS
    project.apply("-var=generation=new")
    assert sorted(entry["attributes"]["id"] for entry in hosts(trial)) == sorted(trial.ledger.objects)
    assert len(trial.ledger.objects) == HOSTS


def test_a_network_partition(project, tmp_path):
    """The whole scenario runs in a network namespace of its own, where it may make links and routes."""
    scenario = Path(__file__).with_name("partition_scenario.py")
    pytest_there = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'inner'}", str(scenario)]
    project.env |= {
        "NIGARI_BIN": str(environment.nigari()),
        "NIGARI_TOOLS": environment.required("NIGARI_TOOLS"),
    }
    project.run(environment.program("unshare"), "--map-root-user", "--net", *pytest_there)
