"""What holds for every backend: tofu and nigari share its states, take turns, and keep each other out."""

import json
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache

import pytest

from harness import environment
from harness.backends import SERVICES, Backend, Place
from harness.encryption import BOTH, encrypt, fixed_key
from harness.estate import read
from harness.holding import APPLY, CONFIGURATION, finish, pull, start_holding, use_backend
from harness.processes import Processes
from harness.project import QUIET, Project
from harness.state import instances


def on_each(having: str | None = None):
    names = [name for name, service in SERVICES.items() if having is None or getattr(service, having)]
    return pytest.mark.parametrize("service", names)


@pytest.fixture(scope="module")
def places(tmp_path_factory) -> Iterator[Callable[[str], Place]]:
    """Starts each server when it is first needed, and keeps it for the other tests."""
    processes = Processes(tmp_path_factory.mktemp("services"))
    with ExitStack() as running:
        running.callback(processes.close)
        yield cache(lambda service: running.enter_context(SERVICES[service].start(processes)))


@pytest.fixture
def place(places, service: str, project: Project) -> Backend:
    """Where no state is yet. `project` has the login."""
    backend = places(service)(f"t{secrets.token_hex(6)}")
    project.env |= backend.env
    return backend


@pytest.fixture
def backend(place: Backend, project: Project) -> Backend:
    """The same, with `project` initialised for it by nigari."""
    use_backend(project, place.kind, place.arguments)
    project.init()
    return place


def is_kept_out(project: Project) -> bool:
    return re.search("state lock|locked", project.plan(code=1).text) is not None


@on_each()
def test_the_tools_take_turns_and_keep_each_other_out(project, backend):
    holder = start_holding(project, environment.nigari())
    assert "state lock" in project.tofu("plan", *QUIET, code=1).text
    assert is_kept_out(project)
    finish(project, holder)
    first = pull(project)
    project.tofu("plan", "-detailed-exitcode", "-var=hold=1", *QUIET)

    holder = start_holding(project, environment.tofu(), "-var=size=2", "-replace=terraform_data.slow[0]")
    assert is_kept_out(project)
    waiter = project.start(*APPLY, "-var=size=3", "-lock-timeout=5m")
    waiter.wait_for_log("Waiting")
    finish(project, holder)
    assert waiter.wait() == 0, waiter.log()

    last = project.tofu("state", "pull").json()
    assert (last["lineage"], last["outputs"]["size"]["value"]) == (first["lineage"], 3)
    assert last["serial"] > first["serial"]
    assert instances(last)["terraform_data.item[0]"] == instances(first)["terraform_data.item[0]"]
    project.apply("-var=size=3")
    assert pull(project)["serial"] == last["serial"]


@on_each("has_workspaces")
def test_the_tools_share_workspaces(project, backend):
    project.nigari("workspace", "new", "blue")
    project.apply("-var=size=2")
    assert project.tofu("output", "-raw", "size").stdout == "2"
    project.tofu("workspace", "new", "green")
    listed = project.nigari("workspace", "list").stdout
    assert listed == project.tofu("workspace", "list").stdout
    assert listed.endswith("  blue\n* green\n\n")
    assert "terraform_data.item[1]" in project.nigari("workspace", "delete", "blue", code=1).text
    project.nigari("workspace", "delete", "-force", "blue")
    assert "blue" not in project.tofu("workspace", "list").stdout
    project.nigari("workspace", "select", "-or-create", "blue")
    assert pull(project)["resources"] == []


@on_each()
def test_init_copies_a_state_there_and_another_root_reads_it(project, new_project, place):
    project.write("main.tf", CONFIGURATION)
    project.apply("-var=size=2")
    before = pull(project)
    use_backend(project, place.kind, place.arguments)
    project.init("-force-copy")
    copied = project.tofu("state", "pull").json()
    assert (copied["lineage"], instances(copied)) == (before["lineage"], instances(before))

    reader = new_project("reader")
    reader.env |= place.env
    source = {"backend": "remote" if place.kind == "cloud" else place.kind, "config": place.arguments}
    reader.write("remote.tf.json", json.dumps({"data": {"terraform_remote_state": {"other": source}}}))
    reader.write("main.tf", 'output "size" { value = data.terraform_remote_state.other.outputs.size }')
    reader.apply()
    assert reader.outputs() == {"size": 2}


@on_each()
def test_a_root_that_was_never_applied_is_read_as_tofu_reads_it(project, place):
    source = {"backend": "remote" if place.kind == "cloud" else place.kind, "config": place.arguments}
    project.write("remote.tf.json", json.dumps({"data": {"terraform_remote_state": {"other": source}}}))
    assert project.plan(code=None).code == project.tofu("plan", *QUIET, code=None).code


@on_each()
@pytest.mark.parametrize("form", ["plain", "encrypted"])
def test_a_killed_apply_is_recovered_with_its_lock(project, backend, form):
    if form == "encrypted":
        encrypt(project, fixed_key() + BOTH)
    start_holding(project, environment.nigari()).kill()
    assert "Recovered run" in project.apply().text
    project.tofu("plan", "-detailed-exitcode", *QUIET)


@on_each()
def test_a_killed_apply_is_recovered_with_an_encrypted_state(project, backend):
    encrypt(project, fixed_key() + BOTH)
    start_holding(project, environment.nigari()).kill()
    assert "Recovered run" in project.apply().text
    project.tofu("plan", "-detailed-exitcode", *QUIET)
    (project.folder / "encryption.tf").unlink()
    assert "it is encrypted" in project.plan(code=1).text


@on_each("keeps_locks")
def test_force_unlock_releases_the_lock_of_a_killed_tofu(project, backend):
    start_holding(project, environment.tofu()).kill()
    lock_id = re.search(r"\bID: (\S+)", project.plan(code=1).text)[1]
    # Only the server can tell whose lock an http backend has.
    if backend.kind != "http":
        assert lock_id in project.nigari("force-unlock", "-force", "other", code=1).text
    project.nigari("force-unlock", lock_id, stdin="no\n", code=1)
    project.nigari("force-unlock", lock_id, stdin="yes\n")
    project.plan()


@on_each("refuses_stale_writes")
def test_a_state_that_moved_on_is_not_overwritten(project, backend):
    project.apply()
    foreign = pull(project) | {"lineage": "foreign"}
    holder = start_holding(project, environment.nigari())
    project.write("foreign.tfstate", json.dumps(foreign))
    project.tofu("state", "push", "-force", "-lock=false", "foreign.tfstate")
    project.write("go", "")
    assert holder.wait() == 1
    assert project.tofu("state", "pull").json()["lineage"] == "foreign"
    assert "terraform_data.slow[0]" in instances(json.loads(project.read("errored.tfstate")))


@on_each()
def test_a_cluster_reaches_the_backend_with_the_client_s_login(project, backend, start_cluster):
    start_cluster(workers=1, env=backend.files())
    if backend.env:
        project.env["NIGARI_PASS_ENV"] = ",".join(backend.env)
    project.apply("-var=size=2")
    assert project.tofu("output", "-raw", "size").stdout == "2"
    project.tofu("plan", "-detailed-exitcode", "-var=size=2", *QUIET)


@pytest.mark.parametrize("service", ["gcs", "azurerm", "kubernetes", "consul", "cloud"])
def test_the_next_leader_adopts_the_lock(project, backend, start_cluster):
    cluster = start_cluster(workers=1, env=backend.env, coordinator_flags=["-lease=3s"])
    apply = project.start("apply", "-no-color")
    apply.wait_for_log("Enter a value")
    cluster.restart_coordinator(0)
    assert "lock" in project.tofu("plan", *QUIET, code=1).text
    apply.answer("yes")
    assert apply.wait() == 0, apply.log()
    project.tofu("plan", "-detailed-exitcode", *QUIET)


@on_each()
def test_roots_are_linked_through_the_backend_and_a_cluster_is_lent_their_locks(
    places, service, place, estate, project, start_cluster
):
    other = places(service)(f"t{secrets.token_hex(6)}")
    estate.backends = {"base": (place.kind, place.arguments), "app": (other.kind, other.arguments)}
    estate.root("base")
    estate.root("app", ["base"], read("base", "id"))
    project.init("-all")
    project.apply("-all")
    start_cluster(workers=1, env=place.files())
    if place.env:
        project.env["NIGARI_PASS_ENV"] = ",".join(place.env)
    estate.root("base", value="2")
    estate.root("app", ["base"], read("base"))
    project.apply("-all")
    assert estate.outputs() == {"base": 2, "app": 2}
    estate.expect_settled("app")
