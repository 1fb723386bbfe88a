"""What a reader is planned with while the root that it reads is still to change."""

import pytest

from harness.encryption import BOTH, MARKER, encrypt, files_with, fixed_key
from harness.estate import read

pytestmark = pytest.mark.usefixtures("anywhere")

NULL = 'output "late" { value = terraform_data.this.id == "" ? "x" : null }'
OUTPUTS = "data.terraform_remote_state.base.outputs"


@pytest.fixture(params=["machine", "cluster"])
def anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("start_cluster")(workers=1)


def test_a_data_source_is_read_once_the_root_behind_its_link_has_changed(estate, project, tmp_path):
    def base(content):
        file = f'resource "local_file" "it" {{\nfilename = "{tmp_path}/note"\ncontent = "{content}"\n}}'
        estate.root("base", value="local_file.it.filename", more=file)

    base("one")
    estate.root("middle", ["base"], read("base"))
    call = f'locals {{ name = {read("middle")} }}\nmodule "m" {{\nsource = "./m"\nname = local.name\n}}'
    estate.root("reader", ["middle"], "module.m.text", call)
    module = """
        variable "name" {}
        data "local_file" "it" { filename = var.name }
        output "text" { value = data.local_file.it.content }
        """
    project.write("reader/m/main.tf", module)
    project.init("-all")
    project.apply("-all")
    base("two")
    assert f'"{tmp_path}/note"' in project.plan("-all", "-out=saved").text
    project.nigari("apply", "saved")
    assert estate.outputs()["reader"] == "two"
    project.plan("-all", "-detailed-exitcode")


def test_a_saved_plan_keeps_a_link_whose_path_came_from_a_flag(estate, project):
    link = """
        variable "path" {}
        data "terraform_remote_state" "base" {
          backend = "local"
          config  = { path = var.path }
        }
        """
    estate.root("base")
    estate.root("reader", value=read("base", "id"), more=link)
    project.init("-all")
    project.plan("-all", "-var=path=../base/terraform.tfstate", "-out=saved")
    project.nigari("apply", "saved")
    assert estate.outputs()["reader"] == estate.outputs("id")["base"]


def test_an_import_waits_for_another_root_s_new_id(estate, project):
    imports = f"""
        import {{
          to = terraform_data.one
          id = {read("base", "id")}
        }}
        resource "terraform_data" "one" {{}}
        import {{
          for_each = toset([{read("base", "id")}])
          to       = terraform_data.each[0]
          id       = each.key
        }}
        resource "terraform_data" "each" {{ count = 1 }}
        """
    estate.root("base")
    estate.root("reader", ["base"], "[terraform_data.one.id, terraform_data.each[0].id]", imports)
    project.init("-all")
    assert "2 imported" in project.apply("-all", "-converge").text
    assert estate.outputs()["reader"] == [estate.outputs("id")["base"]] * 2


@pytest.mark.parametrize("converges", [False, True])
def test_an_output_that_turns_out_null_stops_only_the_plans_that_counted_it(estate, project, converges):
    estate.root("base", more=NULL)
    estate.root("counter", ["base"], more=f'resource "terraform_data" "n" {{ count = length({OUTPUTS}) }}')
    estate.root("last", ["counter"], read("counter", "id"))
    estate.root("wary", ["base"], f'try({OUTPUTS}.late, "none")')
    project.init("-all")
    if converges:
        project.apply("-all", "-converge")
    else:
        assert "counter: The plan no longer holds" in project.apply("-all", code=1).text
        assert estate.applied() == {"base", "wary"}
        project.apply("-all")
    assert sum(".n[" in address for address in estate.instances("counter")) == 2
    assert estate.outputs()["wary"] == "none"
    project.plan("-all", "-detailed-exitcode")


def test_a_reader_without_the_key_fails_in_its_plan(estate, project):
    def give_key(first):
        remote = "remote_state_data_sources {\ndefault { method = method.aes_gcm.main }\n}"
        encrypt(project, fixed_key(first=first) + BOTH + remote, "reader/encryption.tf")

    estate.root("base", value='join("-", ["plain", "marker"])')
    encrypt(project, fixed_key() + BOTH, "base/encryption.tf")
    estate.root("reader", ["base"], read("base"))
    project.init("-all")
    assert "reader: Cannot read the remote state" in project.apply("-all", code=1).text
    project.apply("-all", "-only=base")
    estate.root("base", value='join("-", ["plain", "marker", "2"])')
    assert "reader: Cannot read the remote state" in project.apply("-all", code=1).text
    give_key(1)
    assert "reader: Cannot read the remote state" in project.plan("-all", code=1).text
    give_key(0)
    project.apply("-all")
    assert files_with(MARKER, project.folder) == []
