"""How often and when a provider logs in, and that it sees under nigari what it sees under OpenTofu."""

import json
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import environment
from harness.lab import REQUIREMENT, Lab
from harness.state import instances

THINGS = """
provider "lab" {
  region = "east"
  token  = "secret"
}
resource "lab_thing" "pair" {
  count = 2
  name  = "%(name)s"
  mood  = "%(mood)s"
}
resource "lab_thing" "first" {
  name = "first %(name)s"
  lifecycle { create_before_destroy = true }
}
"""
STEPS = {
    "create": ("one", "calm"),
    "update": ("one", "glad"),
    "replace": ("two", "glad"),
    "failure": ("three", "partial"),
    "interrupt": ("four", "hang"),
    "destroy": ("four", "hang"),
}
CALLS = ("validate_provider", "configure", "validate", "read", "plan", "apply", "delete")


def seen(lab):
    """The calls of each process that logged in. OpenTofu starts another only to validate."""
    events = lab.events(*CALLS, "stop")
    logins = [index for index, event in enumerate(events) if event["event"] == "configure"]
    processes = []
    for login in logins:
        own = [event for event in events[login:] if event["pid"] == events[login]["pid"]]
        # The two tools differ in identities, which only nigari keeps.
        processes.append(Counter(json.dumps(event | {"pid": 0, "identity": None}) for event in own))
    return processes


def live(project, lab, tool):
    """Takes the configuration through every step, and gives what the provider saw in each."""
    record = {}
    project.write("main.tf", "")
    project.run(tool, "init")
    for step, (name, mood) in STEPS.items():
        lab.forget()
        project.write("main.tf", THINGS % {"name": name, "mood": mood})
        run = project.start("destroy" if step == "destroy" else "apply", "-auto-approve", tool=tool)
        if step == "interrupt":
            run.wait_for(lambda: (len(lab.events("apply")), len(lab.events("delete"))) == (3, 3), "the hang")
            run.signal(signal.SIGTERM)
        record[step] = {"code": run.wait(), "calls": seen(lab), "starts": len(lab.events("start"))}
    started = lab.events("environment")[-1]
    variables = {
        name: value.replace(str(lab.log_path.parent), "") for name, value in started["variables"].items()
    }
    assert variables.pop("PWD") == started["folder"] == str(project.folder)
    assert variables.pop("PLUGIN_CLIENT_CERT").startswith("-----BEGIN CERTIFICATE-----")
    assert sorted(variables.pop("PLUGIN_PROTOCOL_VERSIONS").split(",")) == ["5", "6"]
    return record, {name: value for name, value in variables.items() if not name.startswith("NIGARI_")}


def test_a_provider_sees_the_same_under_both_tools(new_project, tmp_path):
    def under(tool):
        project = new_project(tool.name + "-project")
        return live(project, Lab(project, tmp_path / f"{tool.name}-lab"), tool)

    with ThreadPoolExecutor(1) as pool:
        (theirs, their_environment), (ours, our_environment) = pool.map(
            under, [environment.tofu(), environment.nigari()]
        )
    assert our_environment == their_environment
    for step in STEPS:
        assert ours[step].pop("starts") == len(ours[step]["calls"]) <= theirs[step].pop("starts"), step
        assert ours[step] == theirs[step], step


def many(count, token):
    things = f'resource "lab_thing" "a" {{\n count = {count}\n name = count.index\n}}'
    return f'provider "lab" {{ token = "{token}" }}\n{things}'


@pytest.mark.parametrize(
    ("traits", "token", "logins", "processes"),
    [([], "once", 1, 1), (["reads_may_spread"], "often", 2, 2), (["reads_may_spread"], "once", 2, 1)],
)
def test_a_worn_process_is_replaced_only_by_a_trait_and_a_login(
    project, lab, traits, token, logins, processes
):
    # The last block starts when a successor, if there is one, has had its answer.
    lab.configure(
        many(1300, token) + '\nresource "lab_thing" "last" { name = data.external.wait.result.name }'
    )
    wait = f"until [ $(grep -c '\"configure' {lab.log_path}) = {logins} ]; do sleep 0.1; done; sleep 0.5"
    program = json.dumps(["sh", "-c", wait + """; echo '{"name": "last"}'"""])
    project.write("wait.tf", f'data "external" "wait" {{ program = {program} }}')
    project.init()
    lab.give_traits(*traits)
    assert "1301 to add" in project.plan().text
    assert len(lab.events("configure")) == logins
    assert len({event["pid"] for event in lab.events("plan")}) == processes
    assert lab.living() == []


@pytest.mark.parametrize("traits", [[], ["reads_may_spread"]])
def test_a_cluster_plans_with_one_login(project, lab, start_cluster, traits):
    start_cluster(worker_flags=["-slots=2"])
    lab.configure(many(60, "once"))
    lab.give_traits(*traits)
    assert "60 to add" in project.plan().text
    assert len({event["pid"] for event in lab.events("plan")}) == 1
    assert traits or len(lab.events("start")) == 1


def test_a_new_leader_goes_on_with_the_process_that_has_logged_in(project, lab, start_cluster):
    cluster = start_cluster(coordinators=2, coordinator_flags=["-lease=2s"])
    project.env["TF_VAR_file"] = str(lab.log_path.with_name("release"))
    lab.configure("""
        variable "file" {}
        resource "terraform_data" "slow" {
          provisioner "local-exec" { command = "echo waiting; until [ -e ${var.file} ]; do sleep 0.1; done" }
        }
        resource "lab_thing" "a" { name = terraform_data.slow.id }
    """)
    apply = project.start_apply()
    apply.wait_for(lambda: len(lab.events("configure")) == 2, "the apply's login, ahead of its first call")
    apply.wait_for_log("(local-exec): waiting")
    assert lab.events("apply") == []
    cluster.leader().kill()
    lab.release()
    assert apply.wait() == 0
    assert [event["pid"] for event in lab.events("configure")][1:] == [lab.events("apply")[0]["pid"]]


def test_a_destroy_provisioner_runs_only_if_its_provider_has_logged_in(project, lab):
    lab.configure("""
        provider "lab" { token = "once" }
        resource "lab_thing" "a" {
          name = "a"
          provisioner "local-exec" {
            when    = destroy
            command = "touch ran"
          }
        }
    """)
    spent = lab.log_path.with_name("once")
    project.plan("-out=create")
    spent.unlink()
    project.nigari("apply", "create")
    spent.unlink()
    project.plan("-destroy", "-refresh=false", "-out=destroy")
    assert "The token is spent" in project.nigari("apply", "destroy", code=1).text
    assert not (project.folder / "ran").exists()
    spent.unlink()
    project.plan("-destroy", "-refresh=false", "-out=destroy")
    spent.unlink()
    project.nigari("apply", "destroy")
    assert (project.folder / "ran").exists()


def test_under_a_cap_each_instance_logs_in_once_a_phase(project, lab):
    lab.configure("""
        provider "lab" {
          alias    = "by"
          for_each = toset(["a", "b", "c"])
          region   = each.key
        }
        resource "lab_thing" "first" {
          for_each = { a = 1, b = 2, c = 3 }
          provider = lab.by[each.key]
          name     = each.key
        }
        resource "lab_thing" "second" {
          for_each = lab_thing.first
          provider = lab.by[each.key]
          name     = each.value.id
        }
    """)
    project.plan("-out=saved")
    project.nigari("apply", "-max-providers=1", "saved")
    assert len(instances(project.state())) == 6
    assert sorted(event["region"] for event in lab.events("configure")) == list("aabbcc")


def test_a_function_runs_in_its_modules_provider_which_lasts_until_then(project, lab):
    called = '"${provider::lab::locate("it")}, ${provider::lab::locate(var.late)}"'
    project.write("m/main.tf", f'{REQUIREMENT}variable "late" {{}}\noutput "found" {{ value = {called} }}')
    lab.configure("""
        provider "lab" { region = "east" }
        provider "lab" {
          alias    = "by"
          for_each = toset(["west"])
          region   = each.key
        }
        resource "lab_thing" "a" { name = "a" }
        resource "terraform_data" "late" { input = lab_thing.a.id }
        module "east" {
          source = "./m"
          late   = terraform_data.late.output
        }
        module "west" {
          source    = "./m"
          late      = "that"
          providers = { lab = lab.by["west"] }
        }
        output "found" { value = [module.east.found, module.west.found, provider::lab::in_east("only")] }
    """)
    project.apply()
    found = ["it in east, id-of-a in east", "it in west, that in west", "only in east"]
    assert project.outputs() == {"found": found}
    assert [event["region"] for event in lab.events("configure")].count("east") == 2
    project.write("more.tf", 'output "lost" { value = provider::lab::in_west("x") }')
    assert 'no function "in_west"' in project.plan(code=1).text


@pytest.mark.parametrize(
    "caller", ['output "o" { value = %s }', 'resource "terraform_data" "b" { input = %s }']
)
def test_a_provider_that_only_serves_functions_logs_in_as_the_apply_begins(project, lab, caller):
    slow = """
        provider "lab" { region = "east" }
        resource "terraform_data" "slow" {
          provisioner "local-exec" { command = "until [ -e go ]; do sleep 0.1; done" }
        }
    """
    lab.configure(slow + caller % "provider::lab::locate(terraform_data.slow.id)")
    project.plan("-out=saved")
    lab.forget()
    apply = project.start("apply", "saved")
    apply.wait_for(lambda: lab.events("configure"), "the login, ahead of the first call")
    project.write("go", "")
    assert apply.wait() == 0
    assert [event["event"] for event in lab.events("configure", "call")] == ["configure", "call"]


def test_functions_are_called_together(project, lab):
    lab.configure("""
        provider "lab" {}
        resource "terraform_data" "seed" { input = "c" }
        locals { each = [for n in range(3) : provider::lab::shout("together a${n}")] }
        resource "terraform_data" "planned" {
          count = 3
          input = provider::lab::shout("together b${count.index}")
        }
        resource "terraform_data" "applied" {
          input = [for n in range(3) : provider::lab::shout("together ${terraform_data.seed.output}${n}")]
        }
        output "all" {
          value = [local.each[2], terraform_data.planned[1].output, terraform_data.applied.output[0]]
        }
    """)
    project.apply()
    assert project.outputs() == {"all": ["TOGETHER A2", "TOGETHER B1", "TOGETHER C0"]}
