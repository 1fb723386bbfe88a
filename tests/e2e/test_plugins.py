"""Plugin processes: how many there are, what they are given, and how they end."""

import os
import signal

import pytest

from harness.lab import HANGING
from harness.state import instances, objects
from harness.waiting import wait_until

THING = 'resource "lab_thing" "a" { name = "a" }'


def test_a_plan_takes_one_process_and_the_schemas_are_asked_for_once(project, lab):
    lab.configure(THING)
    for _ in range(2):
        project.plan()
        assert lab.living() == []
    assert [event["event"] for event in lab.events("start", "schemas")] == ["start", "schemas", "start"]


def test_a_plugin_gets_none_of_nigaris_secrets(project, lab):
    lab.configure(THING)
    project.nigari("plan", env={"NIGARI_TOKEN": "a" * 64})
    assert [event["secrets"] for event in lab.events("start")] == [[]]


def test_a_plugin_does_not_outlive_a_killed_nigari(project, lab):
    lab.configure(HANGING)
    apply = project.start_apply()
    apply.wait_for(lambda: lab.events("apply"), "the create began")
    assert lab.living()
    apply.signal(signal.SIGKILL)
    wait_until(lambda: not lab.living(), "the plugin to end")


def test_a_terminals_interrupt_lets_the_running_create_finish(project, lab):
    lab.configure(HANGING)
    apply = project.start_apply()
    apply.wait_for(lambda: lab.events("apply"), "the create began")
    os.killpg(apply.pid, signal.SIGINT)
    apply.wait_for_log("Interrupt")
    lab.release()
    apply.wait()
    assert [entry.get("status") for _, _, entry in objects(project.state())] == [None]
    assert lab.events("stop") == []


def test_a_second_interrupt_stops_the_plugin_and_keeps_its_answer(project, lab):
    lab.configure(HANGING)
    apply = project.start_apply()
    apply.wait_for(lambda: lab.events("apply"), "the create began")
    os.killpg(apply.pid, signal.SIGINT)
    apply.wait_for_log("Interrupt")
    os.killpg(apply.pid, signal.SIGINT)
    assert apply.wait() == 1
    assert [entry.get("status") for _, _, entry in objects(project.state())] == ["tainted"]
    assert lab.living() == []


def test_a_crash_is_reported_with_stderr_and_leaves_a_doubt(project, lab):
    lab.configure(THING + '\nresource "lab_thing" "b" {\n name = "b"\n mood = "crash"\n}')
    assert "panic: the lab is on fire" in project.apply("-parallelism=1", code=1).text
    assert [doubt["address"] for doubt in project.nigari("doubts", "-json").json()] == ["lab_thing.b"]
    assert list(instances(project.state())) == ["lab_thing.a"]


def test_a_plugin_that_prints_a_lot_is_not_blocked(project, lab):
    lab.configure('resource "lab_thing" "a" {\n name = "a"\n mood = "chatty"\n}')
    assert "noise" not in project.apply().text


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo no such library >&2; exit 3", "no such library"),
        ("echo hello; sleep 600", "instead of a handshake"),
    ],
)
def test_a_binary_that_is_no_plugin_is_explained(project, lab, script, words):
    lab.executable.write_text(f"#!/bin/sh\n{script}\n")
    lab.configure(THING)
    assert words in project.plan(code=1).text


def test_a_refused_configuration_is_reported_once(project, lab):
    lab.configure(
        'provider "lab" { region = "nowhere" }\nresource "lab_thing" "a" {\n count = 5\n name = "a"\n}'
    )
    assert project.plan(code=1).text.count("No such region") == 1
    assert len(lab.events("configure")) == 1


def test_a_cap_of_one_process_serves_chained_providers(project, lab):
    lab.configure("""
        provider "lab" { region = "one" }
        provider "lab" {
          alias  = "second"
          region = lab_thing.a.id
          token  = ephemeral.lab_lease.key.token
        }
        ephemeral "lab_lease" "key" { name = "key" }
        resource "lab_thing" "a" { name = "a" }
        resource "lab_thing" "b" {
          provider = lab.second
          name     = "b"
        }
        resource "lab_thing" "c" { name = lab_thing.b.id }
    """)
    project.apply("-max-providers=1")
    assert len(instances(project.state())) == 3
    assert len(lab.events("open")) == len(lab.events("close")) > 0


def test_a_busy_plugin_is_replaced_by_a_fresh_process(project, lab):
    lab.configure('resource "lab_thing" "a" {\n count = 1400\n name = count.index\n}')
    project.plan()
    assert len(lab.events("plan")) == 1400
    assert len({event["pid"] for event in lab.events("plan")}) == 2
    assert lab.living() == []


def test_a_configuration_is_validated_once(project, lab):
    lab.configure('resource "lab_thing" "a" {\n count = 6\n name = count.index % 2\n}')
    project.apply()
    names = [event["name"] for event in lab.events("validate") if isinstance(event["name"], str)]
    assert sorted(names) == ["0", "1"]


def test_equal_configurations_still_make_different_objects(project):
    project.write("main.tf", 'resource "random_id" "a" {\n count = 20\n byte_length = 16\n}')
    project.init()
    project.apply()
    assert len({attributes["hex"] for attributes in instances(project.state()).values()}) == 20
