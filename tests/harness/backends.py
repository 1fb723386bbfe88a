"""Every backend, with the server that it is tried against. The contract test runs on each of `SERVICES`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

from harness.moto import Moto
from harness.postgres import PASSWORD, Postgres
from harness.processes import Processes
from harness.services.azure import ACCESS_KEY, Azure
from harness.services.consul import Consul
from harness.services.google import Google
from harness.services.kubernetes import Kubernetes
from harness.services.workspaces import Workspaces
from harness.state_server import StateServer


@dataclass(frozen=True)
class Backend:
    kind: str
    arguments: dict[str, object]
    # The login. A cluster gets it from the client.
    env: dict[str, str] = field(default_factory=dict)

    def files(self) -> dict[str, str]:
        """The variables that name files, which a coordinator must have of its own."""
        return {name: self.env[name] for name in ("SSL_CERT_FILE", "KUBE_CONFIG_PATH") if name in self.env}


# Gives a backend for a state of this name, which no other test uses.
Place = Callable[[str], Backend]


@dataclass(frozen=True)
class Service:
    start: Callable[[Processes], AbstractContextManager[Place]]
    has_workspaces: bool = True
    # Whether a killed holder leaves its lock behind.
    keeps_locks: bool = True
    # Whether a state can be pushed past the lock, and the holder's write over it is then refused.
    refuses_stale_writes: bool = True


@contextmanager
def _local(processes: Processes) -> Iterator[Place]:
    yield lambda name: Backend("local", {"path": str(processes.root / name / "main.tfstate")})


@contextmanager
def _http(processes: Processes) -> Iterator[Place]:
    with ExitStack() as servers:

        def place(name: str) -> Backend:
            url = f"{servers.enter_context(StateServer()).url}/{name}"
            return Backend("http", dict.fromkeys(["address", "lock_address", "unlock_address"], url))

        yield place


@contextmanager
def _s3(processes: Processes, **lock: object) -> Iterator[Place]:
    moto = Moto(processes)
    login = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing"}
    yield lambda name: Backend("s3", moto.arguments(key=f"{name}/net.tfstate", **lock), login)


@contextmanager
def _pg(processes: Processes) -> Iterator[Place]:
    with Postgres(processes) as server:
        login = {"PGPASSWORD": PASSWORD}
        yield lambda name: Backend("pg", {"conn_str": server.conn_str(), "schema_name": name}, login)


@contextmanager
def _gcs(processes: Processes) -> Iterator[Place]:
    with Google(processes.root / "google") as server:
        env = server.env | {"GOOGLE_OAUTH_ACCESS_TOKEN": "made-up"}
        yield lambda name: Backend("gcs", server.arguments() | {"prefix": f"team/{name}"}, env)


@contextmanager
def _azurerm(processes: Processes) -> Iterator[Place]:
    with Azure(processes.root / "azure") as server:
        env = server.env | {"ARM_ACCESS_KEY": ACCESS_KEY}
        yield lambda name: Backend("azurerm", server.arguments() | {"key": f"team/{name}-é.tfstate"}, env)


@contextmanager
def _kubernetes(processes: Processes) -> Iterator[Place]:
    server = Kubernetes(processes, processes.root / "kubernetes")
    yield lambda name: Backend("kubernetes", {"secret_suffix": name, "labels": {"team": "a"}}, server.env)


@contextmanager
def _consul(processes: Processes) -> Iterator[Place]:
    server = Consul(processes)
    yield lambda name: Backend("consul", server.arguments() | {"path": f"team/{name}"}, server.env)


@contextmanager
def _workspace(processes: Processes, kind: str) -> Iterator[Place]:
    with Workspaces(processes.root / kind) as server:
        yield lambda name: Backend(kind, server.arguments(name=name), server.env)


SERVICES = {
    "local": Service(_local, keeps_locks=False),
    "http": Service(_http, has_workspaces=False, refuses_stale_writes=False),
    "s3-lockfile": Service(partial(_s3, use_lockfile=True)),
    "s3-dynamodb": Service(partial(_s3, dynamodb_table="locks")),
    "pg": Service(_pg, keeps_locks=False),
    "gcs": Service(_gcs),
    "azurerm": Service(_azurerm, refuses_stale_writes=False),
    "kubernetes": Service(_kubernetes),
    "consul": Service(_consul),
    "remote": Service(partial(_workspace, kind="remote"), has_workspaces=False),
    "cloud": Service(partial(_workspace, kind="cloud"), has_workspaces=False, refuses_stale_writes=False),
}
