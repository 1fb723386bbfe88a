"""Which roots `-all` finds, links and chooses, and what `nigari.toml` adds."""

import shutil

import pytest

from harness import environment
from harness.estate import DIAMOND, provisioned, read


def found(project, *flags):
    return {root["path"]: root["reads"] for root in project.nigari("roots", "-json", *flags).json()}


def commit(project):
    user = ["-c", "user.name=a", "-c", "user.email=a@example.test"]
    for args in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        project.run(environment.program("git"), *user, *args)


def remote_state(name, more='config = { path = "../base/terraform.tfstate" }'):
    return f'data "terraform_remote_state" "{name}" {{\nbackend = "local"\n{more}\n}}\n'


def test_roots_and_links_are_listed_and_drawn(estate, project):
    estate.diamond()
    assert found(project) == DIAMOND
    assert list(found(project, "-only=y/*", "-only=alone")) == ["alone", "y/database", "y/queue"]
    assert "matches no root" in project.plan("-all", "-only=netwrok", code=1).text
    assert '"z/network" -> "y/queue"' in project.nigari("graph", "-all").stdout
    assert "Every root is valid, 5 in all" in project.nigari("validate", "-all").text


def test_a_link_that_cannot_be_resolved_is_read_as_stored_and_reported(estate, project):
    estate.root("network")
    link = """
        resource "terraform_data" "place" { input = "../network/terraform.tfstate" }
        data "terraform_remote_state" "network" {
          backend = "local"
          config  = { path = terraform_data.place.output }
        }
        """
    estate.root("reader", value=read("network"), more=link)
    project.init("-all")
    project.apply("-all", "-only=network")
    said = "reader: data.terraform_remote_state.network: its path is not known before planning"
    assert said in project.apply("-all").text
    assert estate.outputs()["reader"] == 1


def test_the_settings_give_roots_order_variables_backends_and_workspaces(estate, project):
    estate.root("base", value='"${var.name}-${terraform.workspace}"', more='variable "name" {}')
    link = """
        variable "name" {}
        locals { states = "../${var.name}" }
        data "terraform_remote_state" "base" {
          backend   = "local"
          workspace = "blue"
          config    = { workspace_dir = local.states }
        }
        """
    estate.root("reader", value=read("base"), more=link + provisioned("note", "sleep 0.2; touch ../done"))
    project.write("plain/main.tf", provisioned("late", "test -e ../done"))
    project.write("old/main.tf", 'terraform {\nbackend "local" {}\n}')
    project.write("common.tfvars", 'name = "states"')
    settings = """
        exclude = ["old"]
        [roots."{base,reader}"]
        var_files = ["../common.tfvars"]
        [roots.base]
        backend_config = ["workspace_dir=../states"]
        workspace = "blue"
        [roots.plain]
        after = ["reader"]
        """
    project.write("nigari.toml", "\ufeff" + settings.replace("\n", "\r\n"))
    assert found(project) == {"base": [], "plain": [], "reader": ["base"]}
    project.init("-all")
    project.apply("-all")
    assert estate.outputs() == {"base": "states-blue", "reader": "states-blue"}
    assert (project.folder / "states/blue/terraform.tfstate").exists()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[roots.a]\naftre = []", "nigari.toml:2: unknown field `aftre`"),
        ('[roots.a]\nafter = ["nowhere"]', 'nigari.toml:2: "nowhere" is no root'),
        ("[roots.nowhere]", 'nigari.toml:1: "nowhere" has no .tf or .tofu files'),
        ('[roots.a]\nafter = ["b"]\n[roots.b]\nafter = ["a"]', "a comes after b, and b comes after a"),
        ('[roots.b]\nvar_files = ["absent.tfvars"]', "absent.tfvars"),
    ],
)
def test_wrong_settings_stop_an_apply(estate, project, text, said):
    estate.root("a")
    estate.root("b")
    project.init("-all")
    project.write("nigari.toml", text)
    assert said in project.apply("-all", code=1).text
    assert estate.applied() == set()


def test_changed_since_takes_the_changed_roots_and_their_readers(estate, project):
    estate.diamond()
    estate.root("alone", more='module "part" { source = "../modules/part" }')
    project.write("modules/part/main.tf", "")
    project.write(".gitignore", ".terraform\n")
    project.init("-all")
    commit(project)
    project.apply("-all")
    assert "No root is chosen" in project.plan("-all", "-changed-since=HEAD").text
    project.write("y/queue/more.tf", "")
    assert list(found(project, "-changed-since=HEAD")) == ["app", "y/queue"]
    (project.folder / "y/queue/more.tf").unlink()
    project.write("modules/part/main.tf", "# changed")
    assert list(found(project, "-changed-since=HEAD")) == ["alone"]
    project.write("modules/part/main.tf", "resource {")
    assert list(found(project, "-changed-since=HEAD")) == ["alone"]
    shutil.rmtree(project.folder / "modules")
    assert list(found(project, "-changed-since=HEAD")) == ["alone"]
    assert "git says" in project.plan("-all", "-changed-since=--output=x", code=1).text


def test_changed_since_follows_file_functions_and_names_what_it_leaves_out(estate, project):
    estate.root("whole", value='file("${path.module}/../shared/v.txt")')
    estate.root("partly", value='[for name in ["a"] : file("${path.module}/../texts/${name}.txt")]')
    estate.root("named")
    estate.root("same", value='file("../shared/same.txt")')
    estate.root("deleted")
    project.write("old/main.tf", 'terraform {\nbackend "local" {}\n}')
    changing = ["shared/v.txt", "texts/a.txt", "named/remote.tfstate.tf", "stray.txt"]
    for name in [*changing, "shared/same.txt"]:
        project.write(name, "")
    commit(project)
    for name in changing:
        project.write(name, "# changed")
    for name in ("deleted", "old"):
        shutil.rmtree(project.folder / name)
    assert list(found(project, "-changed-since=HEAD")) == ["named", "partly", "whole"]
    said = project.nigari("roots", "-changed-since=HEAD").text
    assert "deleted or moved deleted, old." in said
    assert "belong to no root stray.txt." in said


def test_changed_since_takes_a_root_that_may_read_any_file(estate, project):
    estate.root("any", value='[for path in ["../texts/a.txt"] : file(path)]')
    estate.root("none", value="try(file(var.path), 1)", more='variable "path" { default = null }')
    project.write("texts/a.txt", "")
    commit(project)
    project.write("none/more.tf", "")
    assert list(found(project, "-changed-since=HEAD")) == ["none"]
    (project.folder / "none/more.tf").unlink()
    project.write("texts/a.txt", "changed")
    assert list(found(project, "-changed-since=HEAD")) == ["any"]


def test_an_edited_backend_config_needs_another_init(estate, project):
    def settings(*entries):
        project.write("nigari.toml", f"[roots.a]\nbackend_config = {list(entries)}")

    estate.root("a")
    settings("path=stage.tfstate")
    project.init("-all")
    project.apply("-all")
    for entries in (["path=prod.tfstate"], []):
        settings(*entries)
        assert "init -all -reconfigure" in project.destroy("-all", code=1).text
        assert "init -all -reconfigure" in project.nigari("output", "-all", code=1).text
    assert estate.applied() == {"a"}
    settings("path=prod.tfstate")
    project.init("-all", "-reconfigure")
    assert "0 destroyed" in project.destroy("-all").text
    project.init("-all", "-reconfigure", "-backend-config=path=stage.tfstate")
    assert "1 destroyed" in project.destroy("-all").text


def test_one_state_is_shared_even_if_only_one_root_names_its_server(estate, project):
    def said(*ports):
        for name, port in zip("ab", ports, strict=True):
            server = {"endpoints": {"s3": f"http://127.0.0.1:{port}"}} if port else {}
            estate.backends[name] = ("s3", {"bucket": "b", "key": "k", "region": "us-east-1", **server})
            estate.root(name)
        return project.nigari("roots").text

    assert "Roots share a state a, b" in said(1, None)
    assert "Roots share a state" not in said(1, 2)


def test_a_root_that_is_called_as_a_module_is_named(estate, project):
    estate.root("a")
    estate.root("b")
    project.write("a/examples/x/main.tf", 'module "m" { source = "../.." }')
    assert "so they are left out: a." in project.nigari("roots").text
    project.write("nigari.toml", "[roots.a]")
    assert "left out" not in project.nigari("roots").text
    assert list(found(project)) == ["a", "b"]


def test_a_check_has_links_and_what_is_disabled_has_none(estate, project):
    off = "lifecycle { enabled = false }"
    holds = f'assert {{\ncondition = {read("base")} == 1\nerror_message = "Not one."\n}}'
    estate.root("base")
    estate.root("checker", more=f'check "it" {{\n{remote_state("base")}{holds}\n}}')
    disabled = remote_state("base", f'config = {{ path = "../base/terraform.tfstate" }}\n{off}')
    estate.root("off", more=f'{disabled}module "m" {{\nsource = "./m"\n{off}\n}}')
    project.write("off/m/main.tf", remote_state("base"))
    assert found(project) == {"base": [], "checker": ["base"], "off": []}
    project.init("-all")
    assert "Warning" not in project.apply("-all").text


def test_an_unreadable_variable_file_and_old_syntax_hide_no_more_than_they_must(estate, project):
    more = 'variable "path" { default = "x" }\n' + remote_state("given", "config = { path = var.path }")
    estate.root("base")
    estate.root("reader", ["base"], more=more + remote_state("old", 'config { path = "x" }'))
    (project.folder / "reader/terraform.tfvars").write_bytes(b"\0GITCRYPT\0\xff\xfe")
    _, reader = project.nigari("roots", "-json").json()
    assert reader["reads"] == ["base"]
    assert reader["state"].endswith("reader/terraform.tfstate")
    assert "terraform.tfvars" in reader["problem"]
    given, old = (it["reason"] for it in reader["unlinked"])
    assert given == "its path is not known before planning"
    assert "its config is a block" in old


def test_terragrunt_s_units_are_named_and_left_out(estate, project):
    estate.root("live/unit")
    project.write("live/unit/terragrunt.hcl", "")
    said = project.plan("-all", code=1).text
    assert "live/unit" in said
    assert "terragrunt run --all --tf-path=nigari" in said
    estate.root("plain")
    assert found(project) == {"plain": []}


def test_init_fetches_each_package_once_and_no_root_depends_on_another(estate, project, registry):
    registry.add_provider("widget", "1.0.0")
    registry.add_module("net", "1.0.0", {"main.tf": ""})
    needs = f"""
        terraform {{
          required_providers {{
            widget = {{ source = "{registry.host}/acme/widget" }}
          }}
        }}
        module "net" {{ source = "{registry.host}/acme/net/any" }}
        """
    for name in "abc":
        estate.root(name, more=needs)
    project.init("-all")
    assert len(registry.downloads()) == 2
    assert len({project.read(f"{name}/.terraform.lock.hcl") for name in "abc"}) == 1
    for name in "abc":
        assert "Keeping" in estate.inside(name, "init").text
        shutil.rmtree(project.folder / name / ".terraform")
    assert len(registry.downloads()) == 2

    lock = project.read("c/.terraform.lock.hcl")
    project.write("c/.terraform.lock.hcl", lock.replace("h1:", "h1:x").replace("zh:", "zh:0"))
    assert "1 of 3 roots cannot be initialized c." in project.init("-all", code=1).text
