"""Without a cluster: the command dies or cannot write, and the next one recovers."""

import shlex
import struct

from harness import environment
from harness.trial import HOSTS, SPREAD, Trial

JOURNALS = ".terraform/nigari/journals"
FRAME = b"\xffNJ\xfe"


def test_the_next_command_recovers_a_killed_apply(trial, project):
    trial.start().kill()
    trial.ledger.release()
    assert "Recovered run" in project.plan().text
    trial.expect_recovery(HOSTS)


def test_a_recovery_without_locking_still_frees_the_dead_runs_lock(trial, project, state_server):
    project.write("backend.tf.json", state_server.backend())
    trial.start().kill()
    trial.ledger.release()
    assert state_server.lock
    assert "Recovered run" in project.plan("-lock=false").text
    assert not state_server.lock


def test_a_torn_last_record_loses_nothing_before_it(trial, project):
    trial.start().kill()
    (path,) = (project.folder / JOURNALS).glob("*/*.journal")
    journal = path.read_bytes()
    last = journal.rindex(FRAME)
    end = last + 12 + struct.unpack_from("<I", journal, last + 4)[0]
    path.write_bytes(journal[:end] + journal[last : (last + end) // 2])
    trial.expect_recovery(HOSTS)


def test_a_journal_is_not_folded_into_a_state_that_has_moved_on(trial, project):
    trial.start().kill()
    trial.ledger.release()
    project.write("other.tf", 'resource "terraform_data" "other" {}')
    project.tofu("apply", "-auto-approve", "-target=terraform_data.other")
    state, objects = project.state(), trial.ledger.ids()
    assert "moved on" in project.apply(code=1).text
    assert (project.state(), trial.ledger.ids()) == (state, objects)
    assert list((project.folder / JOURNALS).glob("*/*.journal"))


def test_a_full_disk_stops_the_apply_and_loses_no_result(trial, project):
    trial.size = 120
    trial.prepare()
    (project.folder / JOURNALS).mkdir(parents=True, exist_ok=True)
    apply = shlex.join([str(environment.nigari()), "apply", "-auto-approve", "-no-color"])
    script = f"mount -t tmpfs -o size=96k journals {JOURNALS} && exec {apply}"
    said = project.run(
        environment.program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, code=1
    )
    assert "is full" in said.text
    assert 0 < len(trial.ledger.objects) < trial.size
    assert trial.recorded() == trial.ledger.ids()
    project.apply()
    trial.expect_exact()


def test_a_state_that_the_backend_refuses_is_kept_twice(trial, project, state_server):
    project.write("backend.tf.json", state_server.backend())
    apply = trial.start()
    state_server.refuses_writes = True
    trial.ledger.release()
    assert apply.wait() == 1
    assert all(identifier in project.read("errored.tfstate") for identifier in trial.ledger.objects)
    state_server.refuses_writes = False
    trial.expect_exact()


def test_another_machine_recovers_from_redis_and_takes_over_the_lock(
    trial, new_project, state_server, valkey
):
    other = Trial(new_project("next-runner"), trial.ledger)
    for runner in (trial.project, other.project):
        runner.write("backend.tf.json", state_server.backend())
        runner.env |= {"TF_VAR_api": trial.ledger.url, "NIGARI_TOKEN": "0123456789abcdef" * 2}
    other.prepare()
    trial.start(f"-redis={valkey.url}").kill()
    trial.ledger.release()
    assert state_server.lock
    assert "An earlier run is unfinished" in other.project.plan("-lock=false").text

    assert "Recovered run" in other.project.apply(SPREAD, f"-redis={valkey.url}", code=1).text
    assert not state_server.lock
    assert b"restapi_object" not in valkey.stored_bytes()
    other.expect_recovery(HOSTS)
