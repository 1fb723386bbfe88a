"""How `init` completes a backend, copies states to it, and selects a workspace in it."""

import json

from harness.holding import CONFIGURATION, pull, use_backend
from harness.moto import Moto
from harness.processes import Processes
from harness.project import Project
from harness.state_server import StateServer


def use_folder(project: Project, name: str) -> None:
    use_backend(project, "local", {"path": f"{name}/main.tfstate", "workspace_dir": name})


def use_server(project: Project, url: str) -> None:
    use_backend(project, "http", dict.fromkeys(["address", "lock_address", "unlock_address"], url))


def apply_two_workspaces(project: Project) -> None:
    project.write("main.tf", CONFIGURATION)
    project.apply()
    project.nigari("workspace", "new", "blue")
    project.apply("-var=size=2")


def test_a_state_is_copied_to_the_same_key_on_another_server(project: Project, processes: Processes) -> None:
    use_backend(project, "s3", Moto(processes).arguments(use_lockfile=True))
    project.init()
    project.apply()
    before = pull(project)
    use_backend(project, "s3", Moto(processes).arguments(use_lockfile=True))
    project.init("-force-copy")
    assert pull(project) == before


def test_another_address_for_the_same_state_needs_no_copy(project: Project) -> None:
    with StateServer() as server:
        use_server(project, f"{server.url}/old")
        project.init()
        project.apply()
        use_server(project, f"{server.url}/new")
        project.init("-migrate-state")
        assert project.outputs() == {"size": 1}


def test_one_answer_decides_for_all_workspaces(project: Project) -> None:
    apply_two_workspaces(project)
    use_folder(project, "new")
    assert "cancelled" in project.nigari("init", stdin="no\n", code=1).text
    assert not (project.folder / ".terraform/terraform.tfstate").exists()
    project.nigari("init", stdin="yes\n")
    assert project.outputs() == {"size": 2}
    project.nigari("workspace", "select", "default")
    assert project.outputs() == {"size": 1}


def test_leaving_workspaces_behind_needs_approval(project: Project) -> None:
    apply_two_workspaces(project)
    with StateServer() as server:
        use_server(project, server.url)
        assert "cancelled" in project.nigari("init", stdin="no\n", code=1).text
        assert server.state == b""
        project.nigari("init", stdin="yes\nyes\n")
        assert project.outputs() == {"size": 2}


def test_reconfigure_goes_with_force_copy(project: Project) -> None:
    project.write("main.tf", CONFIGURATION)
    project.apply()
    use_folder(project, "new")
    project.init("-reconfigure", "-force-copy")
    assert project.outputs() == {"size": 1}


def test_a_workspace_that_the_backend_lacks_does_not_stay_selected(project: Project) -> None:
    use_folder(project, "old")
    project.init()
    project.nigari("workspace", "new", "blue")
    use_folder(project, "new")
    assert '"blue"' in project.init("-reconfigure").text
    assert project.nigari("workspace", "show").stdout == "default\n"

    project.nigari("workspace", "new", "green")
    use_folder(project, "old")
    assert '"green"' in project.init("-reconfigure", code=1).text
    project.nigari("init", stdin="2\n")
    assert project.nigari("workspace", "show").stdout == "blue\n"


def test_a_file_of_arguments_may_use_variables_locals_and_functions(project: Project) -> None:
    use_backend(project, "local", {})
    project.write("locals.tf", 'locals { team = "NET" }')
    project.write("state.tfbackend", 'path = "${lower(local.team)}-${var.size}.tfstate"')
    project.init("-backend-config=state.tfbackend", "-var=size=3")
    record = json.loads(project.read(".terraform/terraform.tfstate"))
    assert record["backend"]["config"]["path"] == "net-3.tfstate"


def test_a_remote_state_may_spell_the_local_backend_the_old_way(project: Project) -> None:
    project.write("main.tf", CONFIGURATION)
    project.apply("-state=other.tfstate")
    source = {"backend": "_local", "config": {"path": "other.tfstate"}}
    project.write("remote.tf.json", json.dumps({"data": {"terraform_remote_state": {"other": source}}}))
    project.write("main.tf", 'output "size" { value = data.terraform_remote_state.other.outputs.size }')
    project.apply()
    assert project.outputs() == {"size": 1}
