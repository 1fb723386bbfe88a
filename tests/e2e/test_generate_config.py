"""`plan -generate-config-out` beside OpenTofu's."""

import re

import pytest

IMPORTS = """
provider "random" { alias = "other" }
resource "terraform_data" "id" { input = "4,1,9,seed" }
import {
  to = random_integer.plain
  id = "3,1,5"
}
import {
  to       = random_integer.aliased
  id       = terraform_data.id.input
  provider = random.other
}
"""


def blocks(text):
    """OpenTofu writes them in the order in which it planned them."""
    return sorted(re.findall(r"(?ms)^resource .*?^}", text))


def test_the_blocks_are_tofus_and_the_plan_imports_with_them(project):
    project.write("main.tf", IMPORTS)
    project.init()
    project.tofu("plan", "-generate-config-out=theirs.txt")
    result = project.plan("-generate-config-out=made.tf", "-out=saved")
    assert len(blocks(project.read("made.tf"))) == 2
    assert blocks(project.read("made.tf")) == blocks(project.read("theirs.txt"))
    assert "(config will be generated)" in result.stdout
    changes = project.nigari("show", "-json", "saved").json()["resource_changes"]
    assert changes[0]["change"]["generated_config"] in project.read("made.tf")
    assert "2 imported" in project.apply().stdout
    project.plan("-detailed-exitcode", "-generate-config-out=unneeded.tf")
    assert not (project.folder / "unneeded.tf").exists()


def test_an_import_that_fails_writes_nothing(project):
    project.write("main.tf", 'import {\n to = random_integer.a\n id = "nonsense"\n}')
    project.init()
    assert "Import Random Integer Error" in project.plan("-generate-config-out=made.tf", code=1).text
    assert not (project.folder / "made.tf").exists()


@pytest.mark.parametrize(
    ("target", "flags", "said"),
    [
        ("terraform_data.a", ["-generate-config-out=main.tf"], "already exists"),
        ("terraform_data.a", ["-destroy"], "-destroy"),
        ("terraform_data.a[0]", [], "count or for_each"),
        ("module.m.terraform_data.a", [], "root module"),
    ],
)
def test_what_cannot_be_generated_is_refused(project, target, flags, said):
    text = f'import {{\n to = {target}\n id = "x"\n}}'
    project.write("main.tf", text)
    assert said in project.plan("-generate-config-out=made.tf", *flags, code=1).text
    assert project.read("main.tf") == text
    assert not (project.folder / "made.tf").exists()
