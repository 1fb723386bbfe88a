"""Many roots, killed in mid-apply: each state is exact or lists its doubts, and no lock is left."""

import json
import shutil
import signal
from contextlib import ExitStack

import pytest

from harness.estate import read
from harness.state_server import StateServer

CHAIN = {"first": [], "middle": ["first"], "last": ["middle"]}
OBJECT = """
terraform {
  required_providers {
    restapi = { source = "hashicorp/restapi" }
  }
}
variable "api" {}
provider "restapi" {
  uri                  = var.api
  write_returns_object = true
}
resource "restapi_object" "it" {
  path                    = "/objects"
  ignore_server_additions = true
  data                    = jsonencode({ name = "NAME", network = ABOVE })
}
output "id" { value = restapi_object.it.id }
"""
CLUSTER = {"coordinator_flags": ["-lease=3s"], "workers": 1}


class Chain:
    """Each root has one object, which names that of the root before."""

    def __init__(self, estate, ledger, servers):
        self.estate, self.project, self.ledger, self.servers = estate, estate.project, ledger, servers
        for name, server in servers.items():
            estate.backends[name] = ("http", json.loads(server.backend())["terraform"]["backend"]["http"])
        for name, reads in CHAIN.items():
            estate.link(name, reads)
            above = read(reads[0], "id") if reads else '""'
            self.project.write(f"{name}/main.tf", OBJECT.replace("NAME", name).replace("ABOVE", above))
        self.project.init("-all")

    def start(self, *flags):
        """Returns when the middle root's create has happened and is not answered."""
        self.ledger.hold(lambda body: body["name"] == "middle")
        apply = self.project.start_apply("-all", *flags)
        apply.wait_for(lambda: "middle" in self.ledger.ids(), "the middle root's create")
        assert all(server.lock for name, server in self.servers.items() if name != "first")
        return apply

    def expect_doubt(self):
        self.ledger.release()
        assert "nigari resolve" in self.project.apply("-all", code=1).text
        assert (sorted(self.ledger.ids()), self.ledger.repeated()) == (["first", "middle"], [])
        self.expect_no_lock()
        doubts = {name: len(self.estate.inside(name, "doubts", "-json").json()) for name in CHAIN}
        assert doubts == {"first": 0, "middle": 1, "last": 0}
        adopt = f"-import=/objects/{self.ledger.ids()['middle']}"
        self.estate.inside("middle", "resolve", adopt, "restapi_object.it")
        self.expect_finish()

    def expect_finish(self):
        self.ledger.release()
        self.project.apply("-all", "-lock-timeout=1m")
        self.expect_exact()

    def expect_exact(self):
        assert (self.estate.outputs("id"), self.ledger.repeated()) == (self.ledger.ids(), [])
        assert self.ledger.ids().keys() == CHAIN.keys()
        self.expect_no_lock()

    def expect_no_lock(self):
        assert [name for name, server in self.servers.items() if server.lock] == []
        assert list(self.project.folder.rglob("*.lock.info")) == []


@pytest.fixture(params=["local", "http"])
def chain(request, estate, ledger):
    with ExitStack() as stack:
        servers = {name: stack.enter_context(StateServer()) for name in CHAIN if request.param == "http"}
        yield Chain(estate, ledger, servers)


on_servers = pytest.mark.parametrize("chain", ["http"], indirect=True)


def test_a_killed_command_leaves_a_doubt_in_one_root_and_locks_that_are_taken_over(chain, project, ledger):
    chain.start().kill()
    chain.expect_doubt()
    project.destroy("-all")
    assert (ledger.objects, ledger.violations) == ({}, [])


@on_servers
def test_with_redis_another_machine_takes_over_every_lock(chain, project, valkey):
    project.env |= {"NIGARI_REDIS": valkey.url, "NIGARI_REDIS_KEY": "k" * 32}
    chain.start().kill()
    for name in CHAIN:
        shutil.rmtree(project.folder / name / ".terraform/nigari", ignore_errors=True)
    chain.expect_doubt()


@on_servers
def test_a_signal_starts_no_further_root_and_releases_every_lock(chain, ledger):
    apply = chain.start()
    apply.signal(signal.SIGTERM)
    apply.wait_for_log("[middle]")
    idle = [chain.servers["first"], chain.servers["last"]]
    apply.wait_for(lambda: not any(server.lock for server in idle), "the idle roots' release")
    ledger.release()
    assert apply.wait() == 1
    assert "last" not in ledger.ids()
    chain.expect_no_lock()


@on_servers
def test_a_command_that_is_killed_while_it_asks_leaves_locks_that_a_plan_takes_over(chain, project):
    apply = project.start("apply", "-all")
    apply.wait_for_log("Enter a value")
    assert all(server.lock for server in chain.servers.values())
    apply.kill()
    project.plan("-all")
    chain.expect_no_lock()


@on_servers
def test_one_force_unlock_releases_all_locks_of_a_lost_command_and_no_other(chain, project):
    apply = project.start("apply", "-all")
    apply.wait_for_log("Enter a value")
    apply.kill()
    held = json.loads(chain.servers["last"].lock)
    chain.servers["first"].lock = json.dumps(held | {"ID": "other", "Info": ""}).encode()
    assert "No root here has the lock" in project.nigari("force-unlock", "-all", "-force", "x", code=1).text
    assert "Unlocked: last, middle." in project.nigari("force-unlock", "-all", "-force", held["ID"]).text
    assert [name for name, server in chain.servers.items() if server.lock] == ["first"]


@on_servers
def test_a_cluster_takes_over_the_locks_of_a_client_that_has_gone(chain, project, start_cluster):
    start_cluster(**CLUSTER)
    chain.start().kill()
    for name in CHAIN:
        shutil.rmtree(project.folder / name / ".terraform/nigari", ignore_errors=True)
    chain.expect_finish()


@on_servers
def test_a_command_waits_for_a_coordinator_that_is_away(chain, project, start_cluster):
    cluster = start_cluster(**CLUSTER)
    apply = project.start("apply", "-all")
    apply.wait_for_log("Enter a value")
    cluster.coordinators[0].kill()
    apply.answer("yes")
    apply.wait_for_log("Waiting for a coordinator")
    cluster.restart_coordinator(0)
    assert apply.wait() == 0, apply.log()
    chain.expect_exact()


@on_servers
def test_a_cluster_gets_a_lock_whose_server_does_not_name_the_holder(chain, start_cluster):
    start_cluster(**CLUSTER)
    for server in chain.servers.values():
        server.names_holder = False
    chain.expect_finish()


@on_servers
def test_a_later_round_waits_for_a_lock_without_holding_those_after_it(chain, project, start_cluster):
    start_cluster(**CLUSTER)
    low, high = sorted(["first", "last"], key=lambda name: chain.servers[name].url)
    for name in CHAIN:
        chain.estate.root(name)
    chain.estate.root(
        low, more='resource "terraform_data" "keyed" { for_each = toset([terraform_data.this.id]) }'
    )
    project.write("nigari.toml", f'[roots.{high}]\nafter = ["{low}"]')
    apply = project.start("apply", "-all", "-converge", "-auto-approve", "-lock-timeout=1m")
    server = chain.servers[low]
    server.next_holder = json.dumps(
        {"ID": "other", "Who": "tofu", "Created": "2026-01-02T03:04:05Z"}
    ).encode()
    apply.wait_for_log("Waiting for the state's lock")
    assert not chain.servers[high].lock
    server.lock = b""
    assert apply.wait() == 0, apply.log()
    chain.expect_no_lock()


def test_the_next_leader_finishes_every_root(chain, ledger, start_cluster):
    cluster = start_cluster(**CLUSTER)
    apply = chain.start()
    cluster.restart_coordinator(0)
    ledger.release()
    assert apply.wait() == 0, apply.log()
    chain.expect_exact()


def test_a_cluster_finishes_the_roots_that_a_killed_client_had_started(chain, start_cluster):
    start_cluster(**CLUSTER)
    chain.start().kill()
    chain.expect_finish()


@on_servers
def test_a_restarted_worker_leaves_a_doubt_and_holds_back_the_reader(chain, start_cluster):
    cluster = start_cluster(**CLUSTER)
    apply = chain.start()
    cluster.workers[0].restart()
    assert apply.wait() == 1
    assert "held back by middle" in apply.log()
    chain.expect_no_lock()
    chain.expect_doubt()
