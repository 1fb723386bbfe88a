"""Parts of the plugin protocol that no real provider here has, and providers that break its rules."""

import json

import pytest

from harness.lab import Lab
from harness.state import instances, objects


def thing(**arguments):
    lines = "".join(f"  {name} = {value}\n" for name, value in ({"name": '"a"'} | arguments).items())
    return f'resource "lab_thing" "a" {{\n{lines}}}\n'


def only_object(project):
    [(_, _, entry)] = objects(project.state())
    return entry


def edit_object(project, **fields):
    state = project.state()
    state["resources"][0]["instances"][0] |= fields
    project.write("terraform.tfstate", json.dumps(state))


@pytest.mark.parametrize("protocol", [5, 6])
def test_a_write_only_value_reaches_the_provider_and_no_file(project, tmp_path, protocol):
    lab = Lab(project, tmp_path / "lab", protocol)
    variable = 'variable "secret" { ephemeral = true }\n'
    lab.configure(variable + thing(secret="var.secret", secret_version=1))
    project.plan("-var=secret=hunter1", "-out=saved")
    project.nigari("apply", "-var=secret=hunter2", "saved")
    project.plan("-var=secret=hunter3", "-detailed-exitcode")
    lab.configure(variable + thing(secret="var.secret", secret_version=2))
    assert "hunter" not in project.apply("-var=secret=hunter4").text
    assert [event["secret"] for event in lab.events("apply")] == ["hunter2", "hunter4"]
    assert not [
        path for path in project.folder.rglob("*") if path.is_file() and b"hunter" in path.read_bytes()
    ]


@pytest.mark.parametrize("protocol", [5, 6])
def test_opentofu_takes_the_provider_and_the_state_alike(project, tmp_path, protocol):
    lab = Lab(project, tmp_path / "lab", protocol)
    lab.configure(thing(secret='"s"'))
    project.apply()
    project.tofu("init")
    project.tofu("plan", "-detailed-exitcode")
    assert [event["private"] for event in lab.events("apply", "read")] == ["planned", "applied"]


def test_an_identity_is_stored_upgraded_and_passed_back(project, lab):
    lab.configure(thing())
    project.apply()
    assert only_object(project)["identity"] == {"key": "id-of-a"}
    edit_object(project, identity={"old_key": "older"}, identity_schema_version=0)
    project.apply("-refresh-only")
    assert lab.events("read")[-1]["identity"] == only_object(project)["identity"] == {"key": "older"}
    assert only_object(project)["identity_schema_version"] == 1


def test_a_stored_object_is_upgraded_unless_it_is_newer(project, lab):
    lab.configure(thing())
    project.apply()
    edit_object(project, schema_version=1, attributes={"id": "x", "name": "a", "dropped": True})
    project.plan("-detailed-exitcode")
    edit_object(project, schema_version=0, attributes={"id": "x", "title": "a"})
    project.apply()
    assert (only_object(project)["schema_version"], only_object(project)["attributes"]["name"]) == (1, "a")
    assert len(lab.events("apply")) == 1
    edit_object(project, schema_version=2)
    assert "newer provider" in project.plan(code=1).text


def test_a_provider_takes_over_another_providers_object(project, lab):
    lab.configure('resource "null_resource" "a" {}')
    project.apply()
    old = instances(project.state())["null_resource.a"]["id"]
    lab.configure(thing(name=f'"{old}"') + "moved {\n from = null_resource.a\n to = lab_thing.a\n}")
    project.apply()
    assert {address: each["id"] for address, each in instances(project.state()).items()} == {
        "lab_thing.a": old
    }
    assert lab.events("move")[0]["provider"] == "registry.opentofu.org/hashicorp/null"
    assert lab.events("apply") == []


def test_provider_meta_is_passed_on_or_a_typed_null(project, lab):
    lab.configure(thing())
    project.plan()
    assert [(event["has_meta"], event["meta"]) for event in lab.events("plan")] == [(True, None)]
    lab.configure(thing() + 'terraform {\n provider_meta "lab" { team = "blue" }\n}')
    project.apply()
    assert [event["meta"] for event in lab.events("apply")] == [{"team": "blue"}]


def test_a_provider_may_defer_only_when_asked(project, lab):
    lab.configure(
        thing()
        + 'resource "terraform_data" "region" {}\nprovider "lab" { region = terraform_data.region.id }'
    )
    assert "2 to add" in project.plan().text
    project.apply("-allow-deferral")
    assert list(instances(project.state())) == ["terraform_data.region"]
    project.apply("-allow-deferral")
    assert "lab_thing.a" in instances(project.state())


def test_an_ephemeral_resource_is_renewed_while_in_use_and_then_closed(project, lab):
    lab.configure(
        'ephemeral "lab_lease" "key" { name = "key" }\n'
        + thing(secret="ephemeral.lab_lease.key.token", mood='"renewed"')
    )
    project.plan("-out=saved")
    assert [event["event"] for event in lab.events("open", "close")] == ["open", "close"]
    lab.forget()
    project.nigari("apply", "saved")
    assert [event["event"] for event in lab.events("open", "renew", "applied", "close")] == [
        "open",
        "renew",
        "renew",
        "applied",
        "close",
    ]
    assert (lab.events("apply")[0]["secret"], lab.events("close")[0]["count"]) == ("leased-key", 2)
    assert "leased-key" not in project.read("terraform.tfstate")


def test_a_providers_function_answers_or_explains(project, lab):
    lab.configure('variable "text" {}\noutput "loud" { value = provider::lab::shout(var.text) }')
    project.apply("-var=text=hey")
    assert project.outputs() == {"loud": "HEY"}
    assert "there is nothing to shout" in project.plan("-var=text=", code=1).text


def test_a_providers_error_points_at_the_argument(project, lab):
    lab.configure("\n" + thing(name='""'))
    text = project.plan(code=1).text
    assert "The name is empty" in text
    assert "main.tf:3" in text


@pytest.mark.parametrize(
    ("mood", "words", "statuses"),
    [
        ("invalid_plan", "plan is invalid", []),
        ("fickle_plan", "inconsistent final plan", []),
        ("wrong_result", "inconsistent result after apply", ["tainted"]),
        ("unknown_result", "still unknown", ["tainted"]),
        ("leak", "write-only", ["tainted"]),
        ("partial", "only half made", ["tainted"]),
    ],
)
def test_a_misbehaving_provider_is_caught_and_nothing_is_forgotten(project, lab, mood, words, statuses):
    lab.configure(thing(mood=f'"{mood}"', name='sensitive(lower("HUSH"))', secret='lower("HUNTER")'))
    text = project.apply(code=1).text
    assert words in text
    assert '"hush"' not in text
    assert [entry.get("status") for _, _, entry in objects(project.state())] == statuses
    assert "hunter" not in json.dumps(project.state())


def test_the_legacy_sdk_may_be_inexact(project, lab):
    lab.configure(thing(mood='"legacy"'))
    project.apply()
    assert only_object(project)["attributes"]["name"] == "another"


def test_a_failed_update_keeps_what_came_back_untainted(project, lab):
    lab.configure(thing())
    project.apply()
    lab.configure(thing(mood='"partial"'))
    project.apply(code=1)
    assert (only_object(project).get("status"), only_object(project)["attributes"]["mood"]) == (
        None,
        "partial",
    )


def test_only_the_import_command_takes_several_objects_for_one_id(project, lab):
    lab.configure(thing(name='sensitive("a")'))
    project.write("import.tf", 'import {\n to = lab_thing.a\n id = "a,b"\n}')
    assert "several objects" in project.plan(code=1).text
    project.nigari("import", "lab_thing.a", "a,b,c")
    names = {address: attributes["name"] for address, attributes in instances(project.state()).items()}
    assert names == {"lab_thing.a": "a", "lab_thing.a-1": "b", "lab_thing.a-2": "c"}
    assert "(sensitive value)" in project.nigari("state", "show", "lab_thing.a").text
