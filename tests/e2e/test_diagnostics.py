"""What errors and warnings say, and what they keep to themselves."""

import json

import pytest

SIZED = """
    variable "size" {
      validation {
        condition     = var.size < 100
        error_message = "Too big."
      }
    }
    output "half" { value = [1, 2][var.size] }
"""


def diagnostics(project, *command, code=1):
    lines = project.nigari(*command, "-json", code=code).stdout.splitlines()
    return [message["diagnostic"] for message in map(json.loads, lines) if "diagnostic" in message]


def test_an_error_in_a_module_names_the_instance_and_the_values(project):
    project.write("m/main.tf", SIZED)
    project.write(
        "main.tf",
        """
        module "m" {
          source   = "./m"
          for_each = { alpha = 1, bravo = var.size }
          size     = each.value
        }
        variable "size" { type = number }
        """,
    )
    project.init()
    text = project.plan("-var=size=4711", code=1).stderr
    assert 'with module.m["bravo"].var.size' in text
    assert "var.size is 4711" in text
    [error] = diagnostics(project, "plan", "-var=size=7")
    assert error["address"] == 'module.m["bravo"].output.half'
    assert error["snippet"]["values"] == [{"traversal": "var.size", "statement": "is 7"}]


@pytest.mark.parametrize("mark", ["sensitive", "ephemeral"])
def test_a_secret_is_never_among_the_values(project, mark):
    project.env["TF_VAR_words"] = '{ hunter2 = "hunter2" }'
    project.write(
        "main.tf",
        f"""
        variable "words" {{
          type = map(string)
          {mark} = true
        }}
        variable "key" {{ default = "b" }}
        locals {{
          table  = {{ a = 1 }}
          direct = var.words["hunter${{2}}"] + 1
          values = [for word in var.words : tonumber(word)]
          keys   = [for key, word in var.words : local.table[key]]
          nested = [for word in var.words : [for inner in [word] : inner + 1]]
          inside = {{ a = var.words }}
          whole  = local.inside[var.key]
        }}
        """,
    )
    errors = diagnostics(project, "plan")
    assert len(errors) == 5
    assert "hunter2" not in json.dumps(errors) + project.plan(code=1).text
    assert sum(mark in json.dumps(error["snippet"]["values"]) for error in errors) == 4


def test_a_failed_apply_ends_with_its_errors_and_what_it_left_undone(project):
    project.write(
        "main.tf",
        """
        resource "terraform_data" "culprit" {
          provisioner "local-exec" { command = "exit 3" }
        }
        resource "terraform_data" "held" {
          count      = 2
          depends_on = [terraform_data.culprit]
          provisioner "local-exec" { command = "true" }
        }
        resource "terraform_data" "rest" { count = 40 }
        """,
    )
    apply = project.start_apply("-parallelism=1")
    assert apply.wait() == 1
    log = apply.log()
    assert log.count("Error:") == 1
    assert "complete after" not in log.partition("Error:")[2]
    assert log.rstrip().endswith("Not done: 1 failed, 2 skipped.")


def test_the_warnings_are_those_of_opentofu(project):
    project.write(
        "m/main.tf",
        """
        variable "settings" { type = list(object({ encrypted = optional(bool) })) }
        output "new" { value = 1 }
        output "old" {
          value      = 1
          deprecated = "Use new."
        }
        """,
    )
    project.write(
        "main.tf",
        """
        module "m" {
          source   = "./m"
          count    = 1
          settings = [{ encripted = true }] # warns
        }
        resource "random_string" "word" { length = 4 }
        output "digits" { value = random_string.word.number } # warns
        output "all" { value = module.m } # warns
        output "old" { value = [for each in module.m : each.old] } # warns
        output "new" { value = [for each in module.m : each.new] }
        data "terraform_remote_state" "other" {
          backend = "local"
          config  = { path = "other.tfstate" }
        }
        output "theirs" { value = data.terraform_remote_state.other.outputs.old } # warns
        check "later" {
          assert {
            condition     = random_string.word.result != "" # warns
            error_message = "Empty."
          }
        }
        """,
    )
    outputs = {"old": {"value": 1, "type": "number", "deprecated": "Gone soon."}}
    project.write(
        "other.tfstate", json.dumps({"version": 4, "serial": 1, "lineage": "l", "outputs": outputs})
    )
    project.init()
    lines = project.read("main.tf").splitlines()
    marked = {number for number, line in enumerate(lines, 1) if line.endswith("# warns")}
    for run in (project.nigari, project.tofu):
        messages = map(json.loads, run("plan", "-json").stdout.splitlines())
        found = [message["diagnostic"] for message in messages if "diagnostic" in message]
        assert {warning["range"]["start"]["line"] for warning in found} == marked


def test_only_a_comment_may_hold_bytes_that_are_not_utf8(project):
    comments = b"# Gr\xf6\xdfe\n/* \x96 */\n"
    (project.folder / "main.tf").write_bytes(comments + b'output "a" { value = "\xc3\xb6" }\n')
    project.apply()
    assert project.outputs() == {"a": "\u00f6"}
    (project.folder / "main.tf").write_bytes(comments + b'output "a" { value = "\xf6" }\n')
    assert "Line 3 is not valid UTF-8" in project.plan(code=1).stderr
    (project.folder / "main.tf").write_bytes(comments + b'output "a" { value = }\n')
    assert "main.tf:3" in project.plan(code=1).stderr


def test_neither_a_secrets_keys_nor_a_secret_backend_are_told(project):
    project.env["TF_VAR_words"] = '{ hunter2 = ["hunter2"] }'
    words = 'variable "words" {\n type = map(any)\n sensitive = true\n}\n'
    for block in (
        "locals { either = true ? { for key, value in var.words : key => value } : { other = 1 } }",
        'data "terraform_remote_state" "other" { backend = values(var.words)[0][0] }',
    ):
        project.write("main.tf", words + block)
        assert "hunter2" not in project.plan(code=1).text
