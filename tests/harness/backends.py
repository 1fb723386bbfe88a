"""Every backend, with the server that it is tried against. The contract test runs on each of `SERVICES`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

from harness.moto import Moto
from harness.postgres import PASSWORD, Postgres
from harness.processes import Processes
from harness.state_server import StateServer


@dataclass(frozen=True)
class Backend:
    kind: str
    arguments: dict[str, object]
    # The login. A cluster gets it from the client.
    env: dict[str, str] = field(default_factory=dict)


# Gives a backend for a state of this name, which no other test uses.
Place = Callable[[str], Backend]


@dataclass(frozen=True)
class Service:
    start: Callable[[Processes], AbstractContextManager[Place]]
    has_workspaces: bool = True
    # Whether a killed holder leaves its lock behind.
    keeps_locks: bool = True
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


SERVICES = {
    "local": Service(_local, keeps_locks=False),
    "http": Service(_http, has_workspaces=False, refuses_stale_writes=False),
    "s3-lockfile": Service(partial(_s3, use_lockfile=True)),
    "s3-dynamodb": Service(partial(_s3, dynamodb_table="locks")),
    "pg": Service(_pg, keeps_locks=False),
}
