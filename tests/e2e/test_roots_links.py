"""What a reader is planned with while the root that it reads is still to change."""

import pytest

from harness.encryption import BOTH, MARKER, encrypt, files_with, fixed_key
from harness.estate import provisioned, read
from harness.ledger import Ledger

pytestmark = pytest.mark.usefixtures("anywhere")

NULL = 'output "late" { value = terraform_data.this.id == "" ? "x" : null }'
OUTPUTS = "data.terraform_remote_state.base.outputs"
REPLACED = 'resource "terraform_data" "v" { triggers_replace = %d }'


def restapi(more):
    required = 'terraform {\nrequired_providers {\nrestapi = { source = "hashicorp/restapi" }\n}\n}'
    return f"""
        {required}
        variable "api" {{}}
        provider "restapi" {{
          write_returns_object = true
          {more}
        }}
        resource "restapi_object" "it" {{
          path                    = "/objects"
          ignore_server_additions = true
          data                    = jsonencode({{ name = path.cwd }})
        }}
        """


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


def test_only_the_data_sources_that_use_a_pending_output_wait(estate, project, tmp_path):
    def base(version):
        more = f"""
            resource "terraform_data" "busy" {{ triggers_replace = {version} }}
            resource "local_file" "calm" {{
              filename   = "{tmp_path}/note"
              content    = "calm"
              depends_on = [terraform_data.busy]
            }}
            output "calm" {{ value = local_file.calm.filename }}
            output "busy" {{
              value      = local_file.calm.filename
              depends_on = [terraform_data.busy]
            }}
            output "new" {{ value = "{tmp_path}/{"./" * version}note" }}
            """
        estate.root("base", more=more)

    names = {
        "direct": f"{OUTPUTS}.NAME",
        "indexed": f'{OUTPUTS}["NAME"]',
        "local": "local.outputs.NAME",
        "link": "local.link.outputs.NAME",
        "module": "module.m[0].all.NAME",
    }
    blocks = [
        f'data "local_file" "{way}_{name}" {{ filename = {text.replace("NAME", name)} }}'
        for way, text in names.items()
        for name in ["calm", "busy", "new"]
    ]
    more = f"""
        locals {{
          link    = data.terraform_remote_state.base
          outputs = local.link.outputs
          name    = "busy"
        }}
        module "m" {{
          source = "./m"
          count  = 1
          all    = {OUTPUTS}
        }}
        data "local_file" "computed" {{ filename = local.outputs[local.name] }}
        """
    base(1)
    estate.root("reader", ["base"], more=more + "\n".join(blocks))
    project.write("reader/m/main.tf", 'variable "all" {}\noutput "all" { value = var.all }')
    project.init("-all")
    project.apply("-all")
    base(2)
    project.plan("-all", "-out=saved")
    changes = project.nigari("show", "-json", "saved").json()["roots"]["reader"]["resource_changes"]
    waiting = {change["name"] for change in changes if change["type"] == "local_file"}
    assert waiting == {f"{way}_{name}" for way in names for name in ["busy", "new"]} | {"computed"}
    project.nigari("apply", "saved")
    project.plan("-all", "-detailed-exitcode")


def test_a_root_that_comes_after_another_reads_what_that_one_leaves(estate, project, tmp_path):
    def first(content):
        file = f'resource "local_file" "it" {{\nfilename = "{tmp_path}/note"\ncontent = "{content}"\n}}'
        estate.root("z", more=file)

    first("one")
    reading = f'data "local_file" "it" {{ filename = "{tmp_path}/note" }}'
    estate.root("a", value="data.local_file.it.content", more=reading)
    estate.root("m")
    project.write("nigari.toml", '[roots.a]\nafter = ["m"]\n[roots.m]\nafter = ["z"]')
    project.init("-all")
    project.apply("-all")
    first("two")
    project.apply("-all")
    assert estate.outputs()["a"] == "two"
    project.plan("-all", "-detailed-exitcode")


def test_a_new_provider_that_cannot_log_in_yet_waits_for_the_root_behind_its_link(estate, project, ledger):
    estate.root("base", value="var.api", more=restapi("uri = var.api"))
    estate.root("reader", ["base"], more=restapi(f'uri = {read("base")}\ntest_path = "/objects/ready"'))
    project.init("-all")
    assert "may need what another root is still to make" in project.apply("-all").text
    assert len(ledger.objects) == 1
    project.apply("-all", code=1)
    ledger.objects["ready"] = ledger.all()[0]
    project.apply("-all")
    assert "restapi_object.it" in estate.instances("reader")


def test_a_planned_number_is_the_one_that_the_state_will_have(estate, project):
    estate.root("base", value="pow(10, -1)")
    estate.root("reader", ["base"], f'"${{{read("base")} * 3}}x"')
    project.init("-all")
    project.apply("-all")
    estate.expect_settled("reader")


def test_a_deferred_output_defers_only_what_uses_it(estate, project):
    keyed = 'resource "terraform_data" "keyed" { for_each = toset([terraform_data.this.id]) }'
    estate.root(
        "base", value='"known"', more=keyed + '\noutput "late" { value = keys(terraform_data.keyed) }'
    )
    more = f"""
        locals {{ outputs = {OUTPUTS} }}
        resource "terraform_data" "late" {{ input = local.outputs.late }}
        resource "terraform_data" "all" {{ input = length(local.outputs) }}
        output "whole" {{ value = local.outputs }}
        """
    estate.root("reader", ["base"], "local.outputs.value", more)
    estate.root("last", ["reader"], f"[{read('reader')}, {read('reader', 'id')}]")
    project.init("-all")
    project.plan("-all", "-allow-deferral", "-out=saved")
    assert "Still deferred" in project.nigari("apply", "saved").text
    assert estate.outputs()["last"] == ["known", estate.outputs("id")["reader"]]
    assert [it for it in estate.instances("reader") if not it.startswith("data.")] == ["terraform_data.this"]
    assert estate.outputs("whole") == {}
    project.apply("-all")
    assert estate.outputs("whole")["reader"]["late"] == [estate.outputs("id")["base"]]
    estate.expect_settled("reader", "last")


def test_a_destroy_says_which_outputs_were_never_stored(estate, project):
    keyed = f'resource "terraform_data" "keyed" {{ for_each = toset([{read("base", "id")}]) }}'
    estate.root("base")
    estate.root("middle", ["base"], "keys(terraform_data.keyed)", keyed)
    estate.root("reader", ["middle"], read("middle"), 'resource "terraform_data" "own" {}')
    project.init("-all")
    assert "Still deferred" in project.apply("-all").text
    assert "The state of middle lacks value, id." in project.destroy("-all", code=1).text
    project.destroy("-all", "-refresh=false")
    assert [estate.instances(name) for name in estate.reads] == [{}, {}, {}]


def test_a_deferred_output_keeps_its_stored_value(estate, project):
    def base(version):
        estate.root("base", value="terraform_data.v.id", more=REPLACED % version)

    base(1)
    keyed = f'resource "terraform_data" "keyed" {{ for_each = toset([{read("base")}]) }}'
    estate.root("reader", ["base"], "keys(terraform_data.keyed)", keyed)
    project.init("-all")
    project.apply("-all", "-converge")
    before = estate.outputs()
    base(2)
    assert "Still deferred" in project.apply("-all").text
    assert estate.outputs()["reader"] == [before["base"]]
    project.apply("-all")
    assert estate.outputs()["reader"] == [estate.outputs()["base"]] != [before["base"]]


@pytest.mark.parametrize("converges", [False, True])
def test_an_update_upstream_replaces_nothing_and_is_checked_before_the_reader_s_apply(
    estate, project, tmp_path, converges
):
    def base(version, command="true"):
        names = f'output "names" {{ value = ["{tmp_path}/note", {version}] }}'
        updated = f'resource "terraform_data" "v" {{ input = ["{tmp_path}/note", {version}] }}'
        more = f"{names}\n{updated}\n{provisioned(f'run{version}', command)}"
        estate.root("base", value="terraform_data.v.input[0]", more=more)

    (tmp_path / "note").write_text("one")
    base(1)
    more = f"""
        data "local_file" "same" {{ filename = {read("base")} }}
        data "local_file" "part" {{ filename = {read("base", "names")}[0] }}
        resource "terraform_data" "db" {{
          triggers_replace = [data.local_file.same.id, data.local_file.part.id]
        }}
        """
    estate.root("reader", ["base"], "data.local_file.same.content", more)
    project.init("-all")
    project.apply("-all")
    base(2)
    assert "[reader]" not in project.apply("-all").text
    base(3, f"printf two >{tmp_path}/note")
    if converges:
        project.apply("-all", "-converge")
    else:
        assert "data.local_file.same finds something else" in project.apply("-all", code=1).text
        project.apply("-all")
    assert estate.outputs()["reader"] == "two"
    project.plan("-all", "-detailed-exitcode")


def test_a_plan_that_still_holds_is_applied_with_what_is_read_afterwards(estate, project, tmp_path):
    def base(version):
        writer = provisioned(f"run{version}", f"printf v{version} >{tmp_path}/note")
        estate.root("base", value=f'["{tmp_path}/note", {version}]', more=writer)

    base(1)
    more = f"""
        data "local_file" "it" {{ filename = {read("base")}[0] }}
        resource "terraform_data" "deploy" {{
          triggers_replace = {read("base")}[1]
          provisioner "local-exec" {{ command = "echo ${{data.local_file.it.content}} >>{tmp_path}/log" }}
        }}
        """
    estate.root("reader", ["base"], "plantimestamp()", more)
    project.init("-all")
    project.apply("-all")
    base(2)
    project.plan("-all", "-out=saved")
    project.nigari("apply", "saved")
    assert (tmp_path / "log").read_text().split() == ["v1", "v2"]


def test_an_object_that_goes_with_a_replaced_one_is_made_again(estate, project, tmp_path):
    def base(version):
        more = f"""
            resource "terraform_data" "folder" {{
              input            = "{tmp_path}/folder"
              triggers_replace = {version}
              provisioner "local-exec" {{ command = "rm -rf ${{self.input}}" }}
            }}
            """
        estate.root("base", value="terraform_data.folder.input", more=more)

    base(1)
    file = f'resource "local_file" "it" {{\nfilename = "${{{read("base")}}}/note"\ncontent = "x"\n}}'
    estate.root("reader", ["base"], more=file)
    project.init("-all")
    project.apply("-all")
    base(2)
    project.apply("-all", "-converge")
    assert (tmp_path / "folder/note").exists()


def test_a_delete_waits_for_a_deferred_object_that_depended_on_it(estate, project):
    def reader(parent):
        more = f"""
            resource "terraform_data" "keyed" {{
              for_each = toset([{read("base")}])
              input    = {"terraform_data.parent.id" if parent else "null"}
            }}
            """
        estate.root("reader", ["base"], more=more + ('resource "terraform_data" "parent" {}' * parent))

    estate.root("base", value="terraform_data.v.id", more=REPLACED % 1)
    reader(parent=True)
    project.init("-all")
    project.apply("-all", "-converge")
    estate.root("base", value="terraform_data.v.id", more=REPLACED % 2)
    reader(parent=False)
    said = project.apply("-all", "-converge").text
    assert 0 < said.index('"]: Destruction complete') < said.index("terraform_data.parent: Destroying")


def test_a_provider_that_another_root_leaves_unknown_refreshes_nothing(estate, project, ledger):
    def base(version):
        more = f'variable "api" {{}}\n{REPLACED % version}'
        estate.root("base", value='terraform_data.v.id == "" ? "" : var.api', more=more)

    base(1)
    estate.root("reader", ["base"], more=restapi(f"uri = {read('base')}"))
    project.init("-all")
    project.apply("-all", "-converge")
    base(2)
    with Ledger() as elsewhere:
        project.env["REST_API_URI"] = elsewhere.url
        assert "restapi_object.it is deferred" in project.apply("-all").text
        project.plan("-all", "-detailed-exitcode")
        assert (len(ledger.objects), len(elsewhere.objects)) == (1, 0)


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
    give_key(1)
    assert "reader: Cannot read the remote state" in project.apply("-all", code=1).text
    assert estate.applied() == set()
    give_key(0)
    project.plan("-all")
    (project.folder / "reader/encryption.tf").unlink()
    project.apply("-all", "-only=base")
    estate.root("base", value='join("-", ["plain", "marker", "2"])')
    assert "reader: Cannot read the remote state" in project.apply("-all", code=1).text
    give_key(1)
    assert "reader: Cannot read the remote state" in project.plan("-all", code=1).text
    give_key(0)
    project.apply("-all")
    assert files_with(MARKER, project.folder) == []
