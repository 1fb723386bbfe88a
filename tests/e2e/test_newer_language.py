"""What OpenTofu 1.12 and Terraform add to the language, and states older than version 4. OpenTofu 1.11 cannot
record these as scenarios."""

import json

from harness.state import objects

KEPT = """
    variable "n" { default = 1 }
    variable "names" { default = ["a", "b"] }
    resource "terraform_data" "db" {
      for_each         = toset(var.names)
      triggers_replace = var.n
      lifecycle {
        destroy         = false
        prevent_destroy = true
      }
      provisioner "local-exec" {
        when    = destroy
        command = "touch deleted"
      }
    }
"""


def actions(plan):
    return [(change["change"]["actions"], change.get("action_reason")) for change in plan["resource_changes"]]


def test_an_object_with_destroy_false_is_forgotten_and_never_deleted(project):
    project.write("main.tf", KEPT)
    project.apply()
    flags = ["-var=n=2", "-var-file=one.tfvars"]
    project.write("one.tfvars", 'names = ["a"]')
    assert actions(project.plan_json(*flags)) == [
        (["forget", "create"], "replace_because_cannot_update"),
        (["forget"], "forgot_because_lifecycle_destroy_in_config"),
    ]
    assert "1 added, 0 changed, 0 destroyed, 2 forgotten" in project.nigari("apply", "test.tfplan").text
    assert [entry["skip_destroy"] for _, _, entry in objects(project.state())] == [True]
    assert actions(project.plan_json("-destroy", *flags))[0][0] == ["forget"]
    assert not (project.folder / "deleted").exists()

    project.write("main.tf", "")
    assert actions(project.plan_json()) == [(["forget"], "forgot_because_lifecycle_destroy_in_state")]
    project.write("main.tf", "removed {\n from = terraform_data.db\n lifecycle { destroy = true }\n}")
    assert actions(project.plan_json())[0][0] == ["delete"]

    project.write("main.tf", KEPT.replace("= false", "= true"))
    project.apply(*flags)
    assert ["skip_destroy" in entry for _, _, entry in objects(project.state())] == [False]


def test_a_destroy_that_leaves_objects_behind_fails_unless_told_not_to(project):
    project.write("main.tf", KEPT)
    project.apply()
    assert "2 object(s) left the state" in project.destroy(code=1).stderr
    assert not list(objects(project.state()))
    project.apply()
    project.plan("-destroy", "-out=saved")
    project.nigari("apply", "-suppress-forget-errors", "saved")


def test_prevent_destroy_reads_variables(project):
    guarded = """
        variable "guard" { type = bool }
        resource "terraform_data" "a" {
          count = 1
          lifecycle { prevent_destroy = var.guard }
        }
    """
    project.write("main.tf", guarded)
    project.apply("-var=guard=true")
    assert "sets prevent_destroy" in project.destroy("-var=guard=true", code=1).text
    project.destroy("-var=guard=false")
    project.write("main.tf", guarded.replace("= var.guard", "= count.index == 0"))
    assert 'No "count" here' in project.nigari("validate", code=1).text


def test_an_import_may_name_an_identity(project, lab):
    imported = 'resource "lab_thing" "a" { name = "old" }\nimport {\n to = lab_thing.a\n identity = %s\n}'
    lab.configure(imported % '{ key = "old" }')
    [change] = project.plan_json()["resource_changes"]
    assert change["change"]["importing"] == {"identity": {"key": "old"}}
    project.nigari("apply", "test.tfplan")
    assert [entry["identity"] for _, _, entry in objects(project.state())] == [{"key": "old"}]
    project.write("main.tf", imported % '{ name = "old" }')
    assert "Invalid import identity" in project.nigari("validate", code=1).text


def test_only_a_constraint_that_is_meant_for_opentofu_counts(project):
    project.write("a.tf", 'terraform { required_version = "~> 1.14" }')
    project.write("b.tf", 'language {\n compatible_with {\n opentofu = ">= 1.12"\n other = ">= 9"\n}\n}')
    project.plan()
    project.write("c.tofu", 'terraform { required_version = "~> 1.14" }')
    assert "Unsupported OpenTofu Core version" in project.plan(code=1).text


def test_a_const_variable_needs_a_value_before_planning(project):
    project.write("m/main.tf", 'variable "a" { const = true }')
    call = 'resource "terraform_data" "a" {}\nlocals { a = 1 }\nmodule "m" {\n source = "./m"\n a = %s\n}'
    project.write("main.tf", call % "local.a")
    project.init()
    project.write("main.tf", call % "terraform_data.a.id")
    assert "var.a is declared const" in project.plan(code=1).text


def test_typed_outputs_convert_and_comparing_with_null(project):
    project.write(
        "main.tf",
        """
        locals { login = { password = sensitive("x") } }
        resource "terraform_data" "a" {
          lifecycle { enabled = local.login != null }
        }
        output "enabled" { value = terraform_data.a != null }
        output "typed" {
          type  = object({ port = optional(number, 3), names = set(string) })
          value = { names = ["b", 1], dropped = true }
        }
        output "converted" {
          value = [convert({}, object({ a = optional(bool, true) })), try(convert("a", number), 5)]
        }
        """,
    )
    project.apply()
    typed = {"names": ["1", "b"], "port": 3}
    assert project.outputs() == {"enabled": True, "typed": typed, "converted": [{"a": True}, 5]}


def test_a_state_of_version_3_reads_as_it_does_for_opentofu(project):
    outputs = {
        "zones": {"type": "list", "value": ["a", "b"]},
        "key": {"sensitive": True, "value": {"a": "1"}},
    }
    resources = {
        "null_resource.a.1": {
            "primary": {"id": "7", "meta": {"schema_version": "2"}},
            "deposed": [{"id": "6"}],
        },
        "data.null_data_source.b": {"provider": "null.west", "primary": {"id": "8", "tainted": True}},
    }
    modules = [{"path": ["root"], "outputs": outputs}, {"path": ["root", "m"], "resources": resources}]
    project.write(
        "terraform.tfstate", json.dumps({"version": 3, "serial": 7, "lineage": "l", "modules": modules})
    )
    assert project.nigari("output", "-json").json() == project.tofu("output", "-json").json()
    ours, theirs = (run("state", "pull").json()["resources"] for run in (project.nigari, project.tofu))
    assert ours == theirs
