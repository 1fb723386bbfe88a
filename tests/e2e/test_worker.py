"""A worker of a cluster: its data directory, and what it survives."""

import signal

from harness import environment
from harness.lab import HANGING
from harness.state import instances
from harness.waiting import wait_until


def doubts(project):
    return [doubt["address"] for doubt in project.nigari("doubts", "-json").json()]


def test_a_crashed_plugin_does_not_take_the_worker_down(project, lab, start_cluster):
    [worker] = start_cluster(workers=1).workers
    lab.configure('resource "lab_thing" "a" {\n name = "a"\n mood = "crash"\n}')
    assert "the lab is on fire" in project.apply(code=1).text
    assert doubts(project) == ["lab_thing.a"]
    project.nigari("resolve", "-retry", "lab_thing.a")
    lab.configure('resource "lab_thing" "a" { name = "a" }')
    project.apply()
    assert worker.running()
    assert {tuple(event["secrets"]) for event in lab.events("start")} == {()}
    wait_until(
        lambda: not lab.living() and not list(worker.folder.glob("unpacked/*")), "the worker to tidy up"
    )


def test_a_restarted_worker_reports_what_it_was_running_as_unknown(project, lab, start_cluster):
    [worker] = start_cluster(workers=1).workers
    lab.configure(HANGING)
    apply = project.start_apply()
    apply.wait_for(lambda: lab.events("apply"), "the create began")
    worker.restart()
    assert apply.wait() == 1
    assert doubts(project) == ["lab_thing.a"]
    assert len(lab.events("apply")) == 1


def test_a_draining_worker_finishes_and_delivers(project, lab, start_cluster):
    [worker] = start_cluster(workers=1).workers
    lab.configure(HANGING)
    apply = project.start_apply()
    apply.wait_for(lambda: lab.events("apply"), "the create began")
    worker.signal(signal.SIGTERM)
    worker.wait_for_log("draining")
    lab.release()
    assert (worker.wait(), apply.wait()) == (0, 0)
    assert list(instances(project.state())) == ["lab_thing.a"]
    assert lab.living() == []


def test_a_data_directory_takes_one_worker(processes, start_cluster):
    cluster = start_cluster(workers=1)
    command = [environment.nigari(), "worker", f"-data-dir={cluster.workers[0].folder}"]
    second = processes.start("second", command, cluster.env)
    assert second.wait() == 1
    assert "another worker is using it" in " ".join(second.log().split())
