"""Which roots `-all` finds, links and chooses, and what `nigari.toml` adds."""

import shutil

import pytest

from harness import environment
from harness.estate import DIAMOND, provisioned, read


def found(project, *flags):
    return {root["path"]: root["reads"] for root in project.nigari("roots", "-json", *flags).json()}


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
    def git(*args):
        project.run(environment.program("git"), "-c", "user.name=a", "-c", "user.email=a@example.test", *args)

    estate.diamond()
    estate.root("alone", more='module "part" { source = "../modules/part" }')
    project.write("modules/part/main.tf", "")
    project.write(".gitignore", ".terraform\n")
    project.init("-all")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    project.apply("-all")
    assert "No root is chosen" in project.plan("-all", "-changed-since=HEAD").text
    project.write("y/queue/more.tf", "")
    assert list(found(project, "-changed-since=HEAD")) == ["app", "y/queue"]
    (project.folder / "y/queue/more.tf").unlink()
    project.write("modules/part/main.tf", "# changed")
    assert list(found(project, "-changed-since=HEAD")) == ["alone"]
    assert "git says" in project.plan("-all", "-changed-since=--output=x", code=1).text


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
