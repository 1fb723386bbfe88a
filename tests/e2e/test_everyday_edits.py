"""After any edit, a minimal plan with a warm cache equals the full plan, as long as nothing has drifted.

A seed makes one edit of every kind, in an order of its own. `NIGARI_EDIT_SEEDS=50` tries more of them.
"""

import json
import os
import random

import pytest

from harness.depot import MINIMAL
from harness.project import QUIET

COMPARED = ("resource_changes", "output_changes", "planned_values", "prior_state", "checks")
MODULE = """
variable "name" {}
variable "body" {}
resource "lab_crate" "inner" {
  name = var.name
  body = "%s ${var.body}"
}
output "id" { value = lab_crate.inner.id }
"""


class Estate:
    """Crates that read each other, a variable, a file and a module. Each `edit_` is one kind of edit."""

    def __init__(self, project, depot, seed):
        self.project, self.depot, self.random = project, depot, random.Random(seed)
        self.provider = {"region": "east", "token": "one"}
        self.crates, self.moves, self.copies, self.versions = {}, [], 2, 1
        sources = ["var.text", 'file("text.txt")', "module.m[0].id", '"fixed"']
        for index in range(8):
            source = sources[index] if index < 3 else self.random.choice(sources)
            self.crates[f"c{index}"] = {"name": f"c{index}", "body": f"${{{source}}}", "note": "first"}
            sources.append(f"lab_crate.c{index}.{self.random.choice(['id', 'body', 'note'])}")
        self.edit_variable()
        self.edit_file()
        self.edit_module()

    def word(self):
        return f"w{self.random.randrange(10**9)}"

    def pick(self):
        return self.random.choice(sorted(self.crates))

    def write(self):
        call = {"source": "./m", "count": self.copies, "name": "m${count.index}", "body": "${var.text}"}
        configuration = {
            "provider": {"lab": self.provider},
            "variable": {"text": {}},
            "resource": {"lab_crate": self.crates},
            "module": {"m": call},
            "moved": self.moves,
            "output": {name: {"value": f"${{lab_crate.{name}.body}}"} for name in self.crates},
        }
        self.project.write("main.tf.json", json.dumps(configuration))

    def rename(self):
        old, new = self.pick(), self.word()
        text = json.dumps(self.crates).replace(f"lab_crate.{old}.", f"lab_crate.{new}.")
        self.crates = {new if name == old else name: body for name, body in json.loads(text).items()}
        return f"lab_crate.{old}", f"lab_crate.{new}"

    def edit_argument(self):
        self.crates[self.pick()][self.random.choice(["name", "note"])] = self.word()

    def edit_sensitivity(self):
        crate = self.crates[self.pick()]
        crate["name"] = f'${{sensitive("{crate["name"]}")}}'

    def edit_variable(self):
        self.project.write("terraform.tfvars", f'text = "{self.word()}"')

    def edit_file(self):
        self.project.write("text.txt", self.word())

    def edit_module(self):
        self.project.write("m/main.tf", self.project.read("versions.tf") + MODULE % self.word())

    def edit_count(self):
        self.copies = self.random.choice([1, 3])

    def edit_credential(self):
        self.provider["token"] = self.word()

    def edit_region(self):
        self.provider["region"] = self.word()

    def edit_environment(self):
        self.project.env["LAB_STAMP"] = self.word()

    def edit_provider_version(self):
        self.versions += 1
        self.depot.publish(f"{self.versions}.0.0")
        self.project.init("-upgrade")

    def edit_ignore_changes(self):
        """A difference is ignored, remembered as a no-op, and then no longer ignored."""
        crate = self.crates[self.pick()]
        crate |= {"note": self.word(), "lifecycle": {"ignore_changes": self.random.choice([["note"], "all"])}}
        self.compare("ignored")
        del crate["lifecycle"]

    def edit_moved(self):
        self.moves.append(dict(zip(("from", "to"), self.rename(), strict=True)))

    def edit_state_by_command(self):
        match self.random.choice(["mv", "rm", "taint"]):
            case "mv":
                self.project.nigari("state", "mv", *self.rename())
            case "rm":
                self.project.nigari("state", "rm", f"lab_crate.{self.pick()}")
            case _:
                self.project.nigari("taint", f"lab_crate.{self.pick()}")

    def edit_state_by_hand(self):
        state = self.project.state()
        self.random.choice(state["resources"])["instances"][0]["attributes"]["note"] = self.word()
        self.project.write("terraform.tfstate", json.dumps(state))

    def edit_by_tofu(self):
        """OpenTofu applies another configuration, and then the old one is back."""
        self.project.tofu("apply", "-auto-approve", *QUIET, f"-var=text={self.word()}")

    def edit_by_tofu_elsewhere(self):
        """It does so with other settings of the provider, under which the objects are others."""
        region, self.provider["region"] = self.provider["region"], self.word()
        self.write()
        self.project.tofu("apply", "-auto-approve", *QUIET)
        self.provider["region"] = region

    def edit_state_by_rollback(self):
        state, variables = self.project.read("terraform.tfstate"), self.project.read("terraform.tfvars")
        self.edit_variable()
        self.project.apply()
        self.project.write("terraform.tfstate", state)
        self.project.write("terraform.tfvars", variables)

    def compare(self, what):
        """The full plan has a cache of its own, so that it teaches the minimal one nothing."""
        self.write()
        minimal = self.depot.plan(MINIMAL)
        self.project.nigari("plan", *QUIET, "-out=full", env={"NIGARI_CACHE_DIR": "other-cache"})
        full = self.project.nigari("show", "-json", "full").json()
        for part in COMPARED:
            assert minimal.json.get(part) == full.get(part), f"{part} after {what}"
        return minimal

    def settle(self):
        self.project.nigari("apply", "test.tfplan")
        if self.random.random() < 0.8:
            assert self.depot.plan(MINIMAL).actions == {}


@pytest.mark.parametrize("seed", range(int(os.environ.get("NIGARI_EDIT_SEEDS", "1"))))
def test_a_minimal_plan_equals_the_full_one(project, depot, seed):
    estate = Estate(project, depot, seed)
    estate.write()
    project.init()
    estate.compare("nothing")
    edits = [name for name in dir(estate) if name.startswith("edit_")]
    spared = 0
    for edit in estate.random.sample(edits, len(edits)):
        estate.settle()
        getattr(estate, edit)()
        planned = estate.compare(edit)
        spared += len(planned.planned) < len(planned.json["resource_changes"])
    assert spared >= len(edits) // 3
