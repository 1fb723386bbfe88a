"""Scenarios give OpenTofu's plans, states and order: alone, in turn with OpenTofu, and on a cluster."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from conformance.play import SCENARIOS, check
from harness.cluster import Cluster
from harness.environment import clean_environment, nigari, tofu
from harness.processes import Processes
from harness.valkey import Valkey

ALL = sorted(SCENARIOS.rglob("*.txtar"))

# OpenTofu is slow, so it takes turns only in the scenarios that leave the most unusual states behind.
HANDOVER = [
    SCENARIOS / f"{name}.txtar"
    for name in (
        "conditions/check-block-warns",
        "core/create-update-replace-delete",
        "core/for-each-awkward-keys",
        "core/local-module",
        "inputs/workspaces",
        "lifecycle/cbd-failed-delete-deposed",
        "lifecycle/orphans-ordered-by-state",
        "modules/nested-expansion",
        "modules/provider-for-each",
        "provisioners/failure-taints",
        "refactoring/moved-keys",
        "values/dynamic-types-round-trip",
        "values/sensitive-paths",
    )
]


def name(path: Path) -> str:
    return f"{path.parent.name}/{path.stem}"


@pytest.fixture(scope="session")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    processes = Processes(tmp_path_factory.mktemp("cluster"))
    try:
        yield Cluster(processes, Valkey(processes).url, workers=3)
    finally:
        processes.close()


@pytest.mark.parametrize("path", ALL, ids=name)
def test_on_one_machine(path: Path) -> None:
    check(path, [nigari()], clean_environment())


@pytest.mark.parametrize("path", ALL, ids=name)
def test_on_a_cluster(path: Path, cluster: Cluster) -> None:
    check(path, [nigari()], clean_environment() | cluster.client_env | {"NIGARI_PASS_ENV": "REST_API_URI"})


@pytest.mark.parametrize("path", HANDOVER, ids=name)
def test_in_turn_with_opentofu(path: Path) -> None:
    check(path, [tofu(), nigari()], clean_environment())
    check(path, [nigari(), tofu()], clean_environment())
