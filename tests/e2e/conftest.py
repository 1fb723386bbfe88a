"""Fixtures for end-to-end tests. Whatever they start ends with the test."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.cluster import Cluster
from harness.depot import Depot
from harness.estate import Estate
from harness.lab import Lab
from harness.ledger import Ledger
from harness.processes import Processes
from harness.project import Project
from harness.registry import Registry
from harness.state_server import StateServer
from harness.teams import Teams
from harness.trial import Trial
from harness.valkey import Valkey


@pytest.fixture
def processes(tmp_path: Path) -> Iterator[Processes]:
    processes = Processes(tmp_path / "processes")
    yield processes
    processes.close()


@pytest.fixture
def new_project(tmp_path: Path, processes: Processes) -> Callable[[str], Project]:
    """Makes an empty working directory of this name."""
    return lambda name: Project(tmp_path / name, processes)


@pytest.fixture
def project(new_project: Callable[[str], Project]) -> Project:
    return new_project("project")


@pytest.fixture
def valkey(processes: Processes) -> Valkey:
    return Valkey(processes)


@pytest.fixture
def start_cluster(processes: Processes, valkey: Valkey, project: Project) -> Callable[..., Cluster]:
    """Starts a cluster with `Cluster`'s keyword arguments, and points `project` at it."""

    def start(**options: Any) -> Cluster:
        cluster = Cluster(processes, valkey.url, **options)
        passed = {name: project.env[name] for name in project.env.keys() & {"NIGARI_PASS_ENV"}}
        project.env |= cluster.client_env | passed
        return cluster

    return start


@pytest.fixture
def cluster(start_cluster: Callable[..., Cluster]) -> Cluster:
    """One coordinator and three workers."""
    return start_cluster()


@pytest.fixture
def teams(project: Project, valkey: Valkey, tmp_path: Path) -> Teams:
    return Teams(project, valkey.url, tmp_path / "tokens.toml")


@pytest.fixture
def ledger(project: Project) -> Iterator[Ledger]:
    """Its address is `project`'s variable `api`."""
    with Ledger() as ledger:
        project.env["TF_VAR_api"] = ledger.url
        yield ledger


@pytest.fixture
def trial(project: Project, ledger: Ledger) -> Trial:
    return Trial(project, ledger)


@pytest.fixture
def estate(project: Project) -> Estate:
    return Estate(project)


@pytest.fixture
def lab(project: Project, tmp_path: Path) -> Lab:
    return Lab(project, tmp_path / "lab")


@pytest.fixture
def depot(project: Project, tmp_path: Path) -> Depot:
    return Depot(project, tmp_path / "depot")


@pytest.fixture
def state_server() -> Iterator[StateServer]:
    with StateServer() as server:
        yield server


@pytest.fixture(params=["local", "http"])
def each_backend(request: pytest.FixtureRequest, project: Project, state_server: StateServer) -> None:
    """Runs the test with `project`'s state in a file, and again with it on a server."""
    if request.param == "http":
        project.write("backend.tf.json", state_server.backend())


@pytest.fixture
def registry(project: Project, tmp_path: Path) -> Iterator[Registry]:
    """`project` trusts its certificate, and installs only from it. `cli.tfrc` is the CLI configuration."""
    with Registry(tmp_path) as registry:
        only_here = f'provider_installation {{ direct {{ include = ["{registry.host}/*/*"] }} }}\n'
        project.env["TF_CLI_CONFIG_FILE"] = str(project.write("cli.tfrc", only_here))
        project.env["SSL_CERT_FILE"] = str(registry.authority)
        yield registry
