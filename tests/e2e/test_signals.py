"""What providers are told when a person or a job's runner interrupts an apply, and what the state keeps."""

import signal

import pytest

from harness.lab import HANGING
from harness.state import objects
from harness.waiting import wait_until

MOODS = """
resource "lab_thing" "a" {
  for_each = toset(%s)
  name     = each.key
  mood     = each.key
}
"""


def statuses(state):
    return [entry.get("status") for _, _, entry in objects(state)]


def doubts(project):
    return sorted(doubt["address"] for doubt in project.nigari("doubts", "-json").json())


def test_the_first_ctrl_c_lets_a_create_finish(project, lab):
    lab.configure(HANGING)
    apply = project.apply_on_a_terminal()
    apply.wait_for(lambda: lab.events("apply"), "the create began")
    apply.ctrl_c()
    apply.wait_for_log("Interrupt again")
    lab.release()
    apply.wait()
    assert (statuses(project.state()), lab.events("stop")) == ([None], [])


@pytest.mark.parametrize("how", ["two Ctrl-Cs", "SIGTERM"])
def test_a_terminals_provider_is_stopped_and_its_answer_kept(project, lab, how):
    lab.configure(HANGING)
    apply = project.apply_on_a_terminal()
    apply.wait_for(lambda: lab.events("apply"), "the create began")
    if how == "SIGTERM":
        apply.signal(signal.SIGTERM)
    else:
        apply.ctrl_c()
        apply.wait_for_log("Interrupt again")
        apply.ctrl_c()
    assert apply.wait() == 1
    assert (statuses(project.state()), lab.living()) == (["tainted"], [])


@pytest.mark.parametrize("where", ["one machine", "cluster"])
def test_a_cancelled_job_keeps_each_id_and_doubts_each_create_without_one(project, lab, start_cluster, where):
    if where == "cluster":
        start_cluster(workers=1)
    lab.configure(MOODS % '["hang", "give_up", "deaf"]')
    apply = project.start_apply()
    apply.wait_for(lambda: len(lab.events("apply")) == 3, "the creates began")
    apply.signal(signal.SIGINT)
    apply.wait_for(lambda: len(lab.events("applied")) == 2, "the provider heeded the stop")
    apply.signal(signal.SIGTERM)
    assert apply.wait() == 1
    assert statuses(project.state()) == ["tainted"]
    assert doubts(project) == ['lab_thing.a["deaf"]', 'lab_thing.a["give_up"]']


def test_a_job_that_is_killed_after_a_stop_leaves_all_in_the_state_itself(project, lab):
    lab.configure(MOODS % '["hang", "deaf"]')
    apply = project.start_apply()
    apply.wait_for(lambda: len(lab.events("apply")) == 2, "the creates began")
    apply.signal(signal.SIGTERM)
    wait_until(lambda: statuses(project.state()) == ["tainted"], "a snapshot with the stopped object")
    apply.kill()
    assert [doubt["address"] for doubt in project.state()["nigari"]["doubts"]] == ['lab_thing.a["deaf"]']


def test_a_create_that_ends_well_after_a_stop_is_not_in_doubt(project, lab):
    lab.configure(MOODS % '["deaf"]')
    apply = project.start_apply()
    apply.wait_for(lambda: lab.events("apply"), "the create began")
    apply.signal(signal.SIGTERM)
    wait_until(lambda: project.state().get("nigari", {}).get("doubts"), "a snapshot with the doubt")
    lab.release()
    apply.wait()
    assert (statuses(project.state()), doubts(project)) == ([None], [])
