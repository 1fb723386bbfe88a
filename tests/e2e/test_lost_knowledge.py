"""A disk, a journal or Redis loses what it knew, and still nothing is created twice or forgotten."""

import json
import os
import re
import shutil
import signal

import pytest

from harness.project import QUIET
from harness.trial import HOSTS, SLOTS, is_host
from harness.waiting import wait_until

OPTIONS = {"coordinator_flags": ["-lease=3s"], "worker_flags": [f"-slots={SLOTS}"]}
ONE_WORKER = OPTIONS | {"workers": 1, "worker_flags": [f"-slots={HOSTS}"]}
JOURNALS = ".terraform/nigari/journals"


def settle(trial):
    """Exactly what the state lacks is in doubt, and it is settled as the API has it."""
    trial.ledger.release()
    ids, doubts = trial.ledger.ids(), trial.doubts()
    assert len(doubts) + len(trial.recorded()) == trial.size
    trial.project.apply(code=1)
    assert trial.ledger.ids() == ids
    for address in doubts & ids.keys():
        trial.project.nigari("resolve", f"-import=/objects/{ids[address]}", address)
    if doubts - ids.keys():
        trial.project.nigari("resolve", "-retry", "restapi_object.*")
    trial.project.apply()
    trial.expect_exact()


def test_a_worker_on_a_copied_directory_speaks_only_for_itself(trial, start_cluster, processes, tmp_path):
    cluster = start_cluster(**ONE_WORKER)
    apply = trial.start()
    original = cluster.workers[0]
    copy = shutil.copytree(original.folder, tmp_path / "copy")
    processes.start("clone", original.command, original.env, copy)
    cluster.wait_for_workers(2)
    trial.expect_finish(apply)


@pytest.mark.parametrize("directory", ["kept", "restored", "damaged"])
def test_a_restarted_worker_leaves_its_creates_in_doubt(trial, start_cluster, directory):
    grace = "3s" if directory == "damaged" else "10m"
    cluster = start_cluster(**ONE_WORKER | {"coordinator_flags": [f"-worker-grace={grace}"]})
    worker = cluster.workers[0]
    outbox = worker.folder / "outbox"
    backup = outbox.read_bytes()
    apply = trial.start()
    worker.kill()
    if directory != "kept":
        outbox.write_bytes(backup if directory == "restored" else backup[::-1])
    worker.restart()
    assert apply.wait() == 1
    trial.expect_recovery(HOSTS)


def test_a_restarted_worker_gets_the_files_that_it_had_written(project, start_cluster):
    cluster = start_cluster(**ONE_WORKER)
    project.write("note", "old")
    project.write(
        "main.tf",
        """
        resource "terraform_data" "write" {
          provisioner "local-exec" { command = "printf new > note" }
        }
        resource "time_sleep" "pause" {
          create_duration = "2s"
          depends_on      = [terraform_data.write]
        }
        resource "terraform_data" "read" {
          depends_on = [time_sleep.pause]
          provisioner "local-exec" { command = "cp note copy" }
        }
        """,
    )
    project.init()
    apply = project.start_apply()
    apply.wait_for_log("time_sleep.pause: Creating")
    cluster.workers[0].restart()
    assert apply.wait() == 0, apply.log()
    assert project.read("copy") == "new"


def test_workers_keep_results_that_only_redis_has(trial, project, start_cluster, valkey):
    cluster = start_cluster(**ONE_WORKER)
    trial.start_until(lambda body: not is_host(body)).kill()
    trial.ledger.release()
    cluster.coordinators[0].wait_for_log("a run ended")
    cluster.workers[0].signal(signal.SIGTERM)
    assert cluster.workers[0].wait() == 0
    valkey.call("FLUSHALL")
    cluster.restart_coordinator(0)
    cluster.workers[0].restart()
    wait_until(lambda: not trial.doubts(), "the results that the worker kept")
    project.apply()
    trial.expect_exact()


def test_a_redis_that_comes_back_empty_loses_no_result(trial, project, start_cluster, valkey):
    cluster = start_cluster(**ONE_WORKER)
    apply = trial.start()
    cluster.coordinators[0].kill()
    valkey.call("FLUSHALL")
    cluster.restart_coordinator(0)
    assert apply.wait() == 1
    assert len(trial.doubts()) >= HOSTS
    trial.ledger.release()
    wait_until(lambda: not trial.doubts(), "the results that the worker kept")
    project.apply()
    trial.expect_exact()


def test_a_state_file_waits_for_its_detached_run(trial, project, start_cluster, valkey):
    cluster = start_cluster(**ONE_WORKER)
    trial.prepare()
    project.apply("-detach")
    cluster.coordinators[0].wait_for_log("a run ended")
    alone = {name: value for name, value in project.env.items() if name not in cluster.client_env}
    project.env, with_cluster = alone, project.env
    assert "waits for a detached run" in project.apply(code=1).text
    project.env = with_cluster
    cluster.coordinators[0].kill()
    valkey.call("FLUSHALL")
    cluster.restart_coordinator(0)
    wait_until(lambda: len(trial.recorded()) == trial.size, "the results that the worker kept")
    project.nigari("runs", "discard", "-force", trial.stored()["nigari"]["unfinished"]["run"])
    trial.expect_exact()


def test_a_detached_run_that_changes_nothing_frees_its_state_file(project, start_cluster):
    cluster = start_cluster(**ONE_WORKER)
    project.write("main.tf", 'resource "terraform_data" "a" { count = -1 }')
    project.init()
    project.apply("-detach")
    cluster.coordinators[0].wait_for_log("a run ended")
    project.write("main.tf", "")
    project.plan()
    assert "nigari" not in project.state()


def test_without_its_journal_what_a_run_may_have_begun_is_in_doubt(trial, project):
    apply = trial.start_until(lambda body: not is_host(body))
    assert not trial.doubts()
    apply.kill()
    shutil.rmtree(project.folder / JOURNALS)
    assert "matches 12 doubts" in project.nigari("resolve", "-import=x", "*", code=1).text
    project.tofu("state", "pull")
    settle(trial)


def test_a_create_beyond_the_first_note_waits_for_another(trial, project):
    trial.size = 300
    trial.prepare()
    trial.ledger.hold(lambda _: len(trial.ledger.objects) > 270)
    apply = project.start_apply()
    apply.wait_for(lambda: trial.ledger.held, "the API held a create")
    apply.kill()
    shutil.rmtree(project.folder / JOURNALS)
    assert trial.ledger.ids().keys() <= trial.doubts() | trial.recorded().keys()


def test_a_damaged_journal_can_be_discarded(trial, project):
    trial.start().kill()
    (journal,) = (project.folder / JOURNALS).glob("*/*.journal")
    journal.write_bytes(b"x" + journal.read_bytes()[1:])
    assert f"nigari runs discard {journal.stem}" in project.plan(code=1).text
    project.nigari("runs", "discard", "-force", journal.stem)
    settle(trial)


def test_no_apply_succeeds_while_doubts_remain(trial, project):
    trial.start().kill()
    trial.ledger.release()
    project.write("main.tf", project.read("main.tf").partition('resource "restapi_object" "host"')[0])
    project.plan()
    assert "restapi_object.host[0] is in doubt" in project.apply(code=1).text
    assert "restapi_object.host[0] is in doubt" in project.destroy(code=1).text
    project.nigari("resolve", "-retry", "restapi_object.host[*]")
    project.destroy()


def copy_of(project, new_project):
    copy = new_project("copy")
    shutil.copytree(project.folder, copy.folder, symlinks=True, dirs_exist_ok=True)
    copy.env = project.env
    return copy


def test_a_copy_of_the_directory_leaves_a_live_run_alone(trial, project, new_project, state_server):
    project.write("backend.tf.json", state_server.backend())
    apply = trial.start()
    copy, lock = copy_of(project, new_project), state_server.lock
    assert "Error acquiring the state lock" in copy.plan(code=1).text
    assert "Recovered" not in copy.plan("-lock=false").text
    assert state_server.lock == lock
    trial.expect_finish(apply)
    copy.plan("-detailed-exitcode")


def test_a_copy_of_a_journal_may_lack_its_end(trial, project, new_project, state_server):
    project.write("backend.tf.json", state_server.backend())
    apply = trial.start_until(lambda body: not is_host(body))
    trial.project = copy_of(project, new_project)
    trial.ledger.hold(is_host)
    apply.wait_for(lambda: len(trial.ledger.objects) == trial.size, "the hosts were made")
    apply.kill()
    assert "Took over" in trial.project.plan().text
    settle(trial)


PASSWORD = """
variable "notes" {}
ephemeral "random_password" "db" {
  length  = 16
  special = false
}
resource "terraform_data" "first" {
  provisioner "local-exec" { command = "echo ${ephemeral.random_password.db.result} > ${var.notes}/first" }
}
resource "time_sleep" "pause" {
  create_duration = "2s"
  depends_on      = [terraform_data.first]
}
resource "terraform_data" "second" {
  depends_on = [time_sleep.pause]
  provisioner "local-exec" { command = "echo ${ephemeral.random_password.db.result} > ${var.notes}/second" }
}
"""


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_takeover_gives_no_reader_another_ephemeral_value(project, start_cluster, tmp_path, is_lost):
    cluster = start_cluster(**OPTIONS)
    project.write("main.tf", PASSWORD)
    project.init()
    apply = project.start_apply(f"-var=notes={tmp_path}")
    apply.wait_for_log("time_sleep.pause: Creating")
    cluster.restart_coordinator(0)
    for worker in cluster.workers if is_lost else []:
        worker.restart()
    assert apply.wait() == is_lost, apply.log()
    if is_lost:
        assert "An ephemeral value was lost" in apply.log()
        assert not (tmp_path / "second").exists()
    else:
        assert (tmp_path / "first").read_text() == (tmp_path / "second").read_text()


def test_a_damaged_record_costs_only_its_own_run(project, start_cluster, valkey):
    cluster = start_cluster(**ONE_WORKER)
    project.write("main.tf", 'resource "terraform_data" "a" {}')
    project.init()
    project.apply()
    cluster.coordinators[0].kill()
    key = valkey.call("KEYS", "*:runs")
    run = valkey.call("HKEYS", key)
    valkey.call("HSET", key, run, "damaged")
    cluster.restart_coordinator(0)
    project.destroy()
    assert any("damaged" in line and run in line for line in cluster.logs().splitlines())
    assert len(json.loads(project.nigari("runs", "list", "-json").stdout)) == 1


def test_damaged_caches_are_filled_again(project, start_cluster):
    cluster = start_cluster(**ONE_WORKER)
    project.write("main.tf", 'resource "null_resource" "a" {}')
    project.init()
    project.apply()
    cluster.workers[0].kill()
    for folder in (cluster.workers[0].folder / "fetched", cluster.coordinators[0].folder / "blobs"):
        binary = max((path for path in folder.rglob("*") if path.is_file()), key=lambda it: it.stat().st_size)
        binary.write_bytes(bytes(binary.stat().st_size))
    cluster.workers[0].restart()
    project.plan("-detailed-exitcode")


def test_a_migration_keeps_the_note_of_a_killed_run(trial, project, state_server):
    trial.start_until(lambda body: not is_host(body)).kill()
    shutil.rmtree(project.folder / JOURNALS)
    project.write("backend.tf.json", state_server.backend())
    project.init("-migrate-state", "-force-copy")
    settle(trial)


def test_doubts_that_another_checkout_has_settled_stay_settled(trial, project, state_server, tmp_path):
    project.write("backend.tf.json", state_server.backend())
    trial.start().kill()
    trial.ledger.release()
    hidden = shutil.move(project.folder / JOURNALS, tmp_path / "journals")
    project.nigari("force-unlock", "-force", re.search(r"ID: +(\S+)", project.plan(code=1).text)[1])
    ids = trial.ledger.ids()
    for address in trial.doubts():
        project.nigari("resolve", f"-import=/objects/{ids[address]}", address)
    shutil.copytree(hidden, project.folder / JOURNALS, dirs_exist_ok=True, copy_function=os.link)
    assert trial.doubts() == set()


def test_an_import_settles_a_doubt(trial, project):
    trial.start().kill()
    trial.ledger.release()
    ids, (first, *others) = trial.ledger.ids(), sorted(trial.doubts())
    project.nigari("import", first, f"/objects/{ids[first]}")
    blocks = [f'import {{\nto = {address}\nid = "/objects/{ids[address]}"\n}}\n' for address in others]
    project.write("import.tf", "".join(blocks))
    project.apply()
    assert (trial.doubts(), trial.recorded()) == (set(), ids)


def test_workers_bring_a_detached_runs_replacements(trial, project, start_cluster, valkey):
    cluster = start_cluster(**ONE_WORKER)
    trial.prepare()
    project.apply()
    address, before = "restapi_object.host[0]", trial.ledger.ids()
    project.apply("-detach", f"-replace={address}")
    wait_until(lambda: cluster.coordinators[0].log().count("a run ended") == 2, "the run's end")
    valkey.call("FLUSHALL")
    cluster.restart_coordinator(0)
    cluster.wait_for_workers(1)
    assert trial.ledger.ids()[address] != before[address]
    wait_until(lambda: trial.recorded() == trial.ledger.ids(), "the result that the worker kept")


@pytest.mark.parametrize("damage", [("XADD", "*", "junk", "junk"), ("SET", "junk")], ids=["entry", "type"])
def test_what_workers_deliver_outlives_a_damaged_journal(
    trial, project, start_cluster, valkey, state_server, damage
):
    project.write("backend.tf.json", state_server.backend())
    cluster = start_cluster(**ONE_WORKER)
    apply = trial.start_until(lambda body: not is_host(body))
    cluster.coordinators[0].kill()
    (key,) = valkey.call("KEYS", "*journal*").split()
    valkey.call(damage[0], key, *damage[1:])
    cluster.restart_coordinator(0)
    assert apply.wait() == 1
    trial.ledger.release()
    wait_until(lambda: cluster.coordinators[0].log().count("late result") == HOSTS, "the worker's results")
    project.nigari("runs", "discard", "-force", key.rpartition(":")[2])
    assert trial.recorded() == trial.ledger.ids()
    settle(trial)


def test_a_stall_of_redis_does_not_make_a_living_run_dead(trial, project, valkey):
    project.env |= {"NIGARI_REDIS": valkey.url, "NIGARI_TOKEN": "a-token"}
    apply = trial.start()
    waiter = project.start("plan", *QUIET, "-lock-timeout=2m")
    waiter.wait_for(lambda: "cmd=hmget" in valkey.call("CLIENT", "LIST"), "its look at the lease")
    valkey.call("CLIENT", "PAUSE", "6000")
    valkey.call("PING")
    trial.ledger.release()
    assert (apply.wait(), waiter.wait()) == (0, 0), apply.log() + waiter.log()
    trial.expect_exact()
