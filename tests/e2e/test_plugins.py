"""Plugin processes: how many there are, what they are given, and how they end."""

import json
import re
import signal

import pytest

from harness.lab import HANGING
from harness.state import instances
from harness.waiting import wait_until

THING = 'resource "lab_thing" "a" { name = "a" }'


def test_a_plan_takes_one_process_and_a_scripts_schemas_are_never_kept(project, lab):
    lab.configure(THING)
    for _ in range(2):
        project.plan()
        assert lab.living() == []
    assert [event["event"] for event in lab.events("start", "schemas")] == ["start", "schemas"] * 2


@pytest.mark.parametrize(("table", "files"), [("", 1), ("built_in = false", 2)])
def test_schemas_are_kept_for_each_environment_unless_a_trait_says_otherwise(project, table, files):
    project.env["NIGARI_PROVIDER_TRAITS"] = str(project.write("traits.hcl", table))
    project.env["NIGARI_CACHE_DIR"] = "cache"
    project.write("main.tf", 'resource "null_resource" "a" {}')
    project.init()
    checksums = set(project.folder.glob("cache/*/entries/*"))
    for switch in ("on", "off", "on"):
        project.nigari("validate", env={"SWITCH": switch})
    assert len(set(project.folder.glob("cache/*/entries/*")) - checksums) == files


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('provider "a/b" {\n fast = true\n}', "fast"),
        ('provider "a/b" {\n writes_files = "often"\n}', "true or false"),
        ('provider "a/b" {\n schema_depends_on = ["*_URL"]\n}', "may end in *"),
        ('\nprovider "a/b/c/d" {}', "source address"),
    ],
)
def test_a_fault_in_the_traits_is_reported_with_its_line(project, text, words):
    project.env["NIGARI_PROVIDER_TRAITS"] = str(
        project.write("traits.hcl", "\ufeff" + text.replace("\n", "\r\n"))
    )
    project.write("main.tf", 'resource "terraform_data" "a" {}')
    said = project.plan(code=1).text
    assert words in said
    assert re.search(r"traits\.hcl(:| line )2", said)


@pytest.mark.parametrize("table", ["", "built_in = false"])
def test_a_plugin_starts_under_a_long_tmpdir(project, tmp_path, table):
    (long := tmp_path / ("x" * 100)).mkdir()
    project.env |= {"TMPDIR": str(long), "NIGARI_PROVIDER_TRAITS": str(project.write("traits.hcl", table))}
    project.write("main.tf", 'resource "null_resource" "a" {}')
    project.init()
    assert "1 to add" in project.plan().text


def test_a_providers_log_is_readable_and_at_the_level_asked_for(project):
    project.write("main.tf", 'resource "null_resource" "a" {}')
    project.init()
    traced = project.nigari("plan", env={"TF_LOG_PROVIDER": "trace"}).stderr
    assert re.search(r"TRACE provider: Received request .*tf_rpc=PlanResourceChange", traced)
    debugged = project.nigari("plan", env={"TF_LOG": "trace", "TF_LOG_PROVIDER": "debug"}).stderr
    assert "DEBUG provider:" in debugged
    assert "TRACE provider:" not in debugged
    assert "provider:" not in project.nigari("plan", env={"TF_LOG_CORE": "trace"}).stderr


def test_the_log_file_is_found_before_chdir_and_stops_no_command(project):
    project.write("inner/main.tf", 'resource "terraform_data" "a" {}')
    asked = {"TF_LOG": "info", "TF_LOG_CORE": "off"}
    project.nigari("-chdir=inner", "plan", env=asked | {"TF_LOG_PATH": "run.log"})
    assert "INFO" in project.read("run.log")
    said = project.nigari("-chdir=inner", "plan", env=asked | {"TF_LOG_PATH": "absent/run.log"}).stderr
    assert "Cannot open the log absent/run.log" in said
    assert "INFO" in said


def test_a_running_provider_is_used_without_being_installed_and_is_left_running(project, processes, lab):
    running = processes.start("lab", [lab.executable])
    running.wait_for_log("|grpc|")
    address = {"Network": "unix", "String": running.log().split("|")[3]}
    entry = {"Protocol": "grpc", "ProtocolVersion": 6, "Pid": running.pid, "Test": True, "Addr": address}
    project.env["TF_REATTACH_PROVIDERS"] = json.dumps({"example.test/nigari/lab": entry})
    lab.executable.unlink()
    lab.configure(THING)
    project.apply()
    assert [event["pid"] for event in lab.events("apply")] == [running.pid] == lab.living()
    running.kill()
    assert "TF_REATTACH_PROVIDERS" in project.plan(code=1).text
    assert (
        "Invalid TF_REATTACH_PROVIDERS"
        in project.nigari("plan", env={"TF_REATTACH_PROVIDERS": "{"}, code=1).text
    )


def test_a_providers_helper_and_a_command_can_prompt_on_the_terminal(project):
    project.write(
        "main.tf",
        r"""
        data "external" "mfa" {
          program = ["sh", "-c", "read code < /dev/tty && printf '{\"code\":\"%s\"}' $code"]
        }
        resource "terraform_data" "a" {
          provisioner "local-exec" {
            command = "read word < /dev/tty && echo ${data.external.mfa.result.code} $word > typed"
          }
        }
        """,
    )
    project.init()
    apply = project.apply_on_a_terminal()
    apply.answer("123456")
    apply.answer("sesame")
    assert apply.wait() == 0
    assert project.read("typed") == "123456 sesame\n"


def test_a_plugin_gets_none_of_nigaris_secrets(project, lab):
    lab.configure(THING)
    project.nigari("plan", env={"NIGARI_TOKEN": "a" * 64})
    assert [event["secrets"] for event in lab.events("start")] == [[]]


@pytest.mark.parametrize("traits", [[], ["no_remote_objects"]])
def test_a_plugin_does_not_outlive_a_killed_nigari(project, lab, traits):
    lab.give_traits(*traits)
    lab.configure(HANGING)
    apply = project.start_apply()
    apply.wait_for(lambda: lab.events("apply"), "the create began")
    assert lab.living()
    apply.signal(signal.SIGKILL)
    wait_until(lambda: not lab.living(), "the plugin to end")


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


def test_a_provider_without_remote_objects_shares_a_validation(project, lab):
    lab.configure('resource "lab_thing" "a" {\n count = 6\n name = count.index % 2\n}')
    lab.give_traits("no_remote_objects")
    project.apply()
    names = [event["name"] for event in lab.events("validate") if isinstance(event["name"], str)]
    assert sorted(names) == ["0", "1"]


def test_equal_configurations_still_make_different_objects(project):
    project.write("main.tf", 'resource "random_id" "a" {\n count = 20\n byte_length = 16\n}')
    project.init()
    project.apply()
    assert len({attributes["hex"] for attributes in instances(project.state()).values()}) == 20
