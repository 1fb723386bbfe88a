"""What is particular to the `cloud` block and the `remote` backend."""

import json

import pytest

from harness import environment
from harness.holding import CONFIGURATION, pull, start_holding, use_backend
from harness.project import QUIET
from harness.services.workspaces import Workspace, Workspaces


@pytest.fixture
def cloud(project, tmp_path):
    with Workspaces(tmp_path / "cloud") as server:
        project.env |= server.env
        use_backend(project, "cloud", server.arguments(name="app"))
        yield server


def record(project):
    return json.loads(project.read(".terraform/terraform.tfstate"))["backend"]


def test_a_workspace_that_executes_remotely_is_read_but_not_run(project, cloud):
    project.init()
    project.apply()
    workspace = cloud.workspaces["app"]
    workspace.mode, workspace.version = "remote", "1.5.7"
    assert 'Set its execution mode to "local"' in project.plan(code=1).text
    project.nigari("plan", env={"TF_FORCE_LOCAL_BACKEND": "1"})
    assert project.outputs() == {"size": 1}

    before = pull(project)
    for edit in (("taint",), ("state", "rm")):
        assert "-ignore-remote-version" in project.nigari(*edit, "terraform_data.item[0]", code=1).text
    assert pull(project) == before
    assert "1.5.7" in project.nigari("state", "rm", "-ignore-remote-version", "terraform_data.item[0]").text
    assert pull(project)["resources"] == []


def test_tags_choose_and_mark_workspaces(project, cloud):
    cloud.workspaces["other"] = Workspace("other", ["net"])
    use_backend(project, "cloud", cloud.arguments(tags=["net", "eu"], project="team"))
    assert "none yet" in project.init(code=1).text
    project.nigari("init", stdin="blue\n")
    project.nigari("workspace", "new", "green")
    green = cloud.workspaces["green"]
    assert (green.tags, green.project, cloud.projects) == (["eu", "net"], "team", ["team"])
    assert (
        project.nigari("workspace", "list").stdout
        == project.tofu("workspace", "list").stdout
        == "  blue\n* green\n\n"
    )

    ours = record(project)
    (project.folder / ".terraform/terraform.tfstate").unlink()
    project.tofu("init", *QUIET)
    assert record(project) == ours
    (project.folder / ".terraform/environment").unlink()
    project.nigari("init", stdin="1\n")
    project.nigari("workspace", "delete", "green")
    assert list(cloud.workspaces) == ["other", "blue"]
    assert '"other"' in project.nigari("init", env={"TF_WORKSPACE": "other"}, code=1).text


def test_states_migrate_to_a_prefix_and_on_to_a_cloud_block(project, cloud):
    (project.folder / "backend.tf.json").unlink()
    project.apply()
    project.nigari("workspace", "new", "blue")
    project.apply("-var=size=2")
    project.nigari("workspace", "select", "default")

    project.write("backend.tf", 'terraform {\n backend "remote" {}\n}')
    project.write(
        "remote.hcl", 'hostname = "cloud.test"\norganization = "acme"\nworkspaces { prefix = "net-" }\n'
    )
    project.nigari("init", "-backend-config=remote.hcl", "-force-copy", stdin="main\n")
    assert project.tofu("workspace", "list").stdout == "  blue\n* main\n\n"
    assert project.tofu("output", "-raw", "size", env={"TF_WORKSPACE": "blue"}).stdout == "2"

    (project.folder / "backend.tf").unlink()
    use_backend(project, "cloud", cloud.arguments(tags=["net"]))
    project.init()
    assert project.nigari("workspace", "list").stdout == "  net-blue\n* net-main\n\n"
    assert project.outputs() == {"size": 1}


def test_variables_fill_an_empty_block_on_a_cluster_too(project, cloud, start_cluster):
    (project.folder / "backend.tf.json").unlink()
    project.write(
        "main.tf", CONFIGURATION + 'terraform {\n cloud {}\n}\noutput "in" { value = terraform.workspace }'
    )
    assert "TF_CLOUD_HOSTNAME" in project.init(code=1).text
    project.env |= {"TF_CLOUD_HOSTNAME": "Cloud.Test", "TF_CLOUD_ORGANIZATION": "acme", "TF_WORKSPACE": "web"}
    project.init()
    start_cluster(workers=1, env=cloud.env)
    project.apply()
    assert project.outputs() == {"size": 1, "in": "web"}


def test_a_failure_is_named_and_is_no_empty_state(project, cloud):
    project.init()
    assert "401" in project.nigari("output", env={"TF_TOKEN_cloud_test": "wrong"}, code=1).text
    assert "nigari login cloud.test" in project.nigari("output", env={"TF_TOKEN_cloud_test": ""}, code=1).text
    cloud.workspaces.clear()
    assert "may not see it" in project.nigari("output", code=1).text
    use_backend(project, "cloud", cloud.arguments(name="app") | {"organization": "other"})
    assert "the organization other" in project.init(code=1).text


def test_a_failed_upload_leaves_the_lock_to_the_recovery(project, cloud):
    project.init()
    holder = start_holding(project, environment.nigari())
    cloud.refuses_uploads = True
    project.write("go", "")
    assert holder.wait() == 1
    assert cloud.workspaces["app"].lock_reason
    cloud.refuses_uploads = False
    project.plan("-detailed-exitcode", "-var=hold=1")


def test_an_older_service_takes_the_state_inline_and_hides_the_holder(project, cloud):
    cloud.is_old = True
    project.init()
    start_holding(project, environment.nigari()).kill()
    assert "acme/app" in project.apply(code=1).text
    project.nigari("force-unlock", "-force", "acme/app")
    assert "Recovered run" in project.apply().text

    project.write("older.tfstate", json.dumps(pull(project) | {"lineage": "other", "serial": 1}))
    project.nigari("state", "push", "-force", "older.tfstate")
    assert project.tofu("state", "pull").json()["lineage"] == "other"


def test_a_source_may_name_the_block_s_own_host(project, cloud):
    cloud.services["modules.v1"] = "/modules/"
    project.write("call.tf", 'module "a" { source = "localterraform.com/acme/net/any" }')
    # The stand-in has no certificate for that name, so only the block's host can give this answer.
    assert "has no module acme/net/any" in project.init(code=1).text
