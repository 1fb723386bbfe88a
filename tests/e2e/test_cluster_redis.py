"""A cluster on Redis as operators run it."""

import pytest

from harness.certificates import AUTHORITY, LEAF, Certificate
from harness.cluster import Cluster
from harness.ports import free_port
from harness.valkey import Valkey
from harness.waiting import wait_until

ONE = 'resource "terraform_data" "a" {}'
SLOTS = 16384


@pytest.fixture
def join(project, processes):
    def start(url, **options):
        cluster = Cluster(processes, url, workers=1, **options)
        project.env |= cluster.client_env
        return cluster

    return start


def start_gated(project, gate):
    """Starts an apply that stays in its provisioner until `gate` is removed."""
    command = f"touch {gate}; while [ -e {gate} ]; do sleep 0.05; done; echo made >made"
    provisioner = f'provisioner "local-exec" {{ command = "{command}" }}'
    after = 'resource "terraform_data" "b" { input = terraform_data.a.id }'
    project.write("main.tf", f'resource "terraform_data" "a" {{\n{provisioner}\n}}\n{after}')
    apply = project.start_apply()
    apply.wait_for(gate.exists, "the provisioner")
    return apply


def expect_finish(project, apply, gate):
    gate.unlink()
    assert apply.wait() == 0, apply.log()
    assert len(project.state()["resources"]) == 2
    assert project.read("made") == "made\n"


def test_a_run_follows_its_keys_through_a_redis_cluster(project, processes, join, tmp_path):
    def node():
        bus = str(free_port())
        options = ["--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "5000"]
        return Valkey(processes, *options, "--repl-diskless-sync-delay", "0"), bus

    (primary, bus), (replica, _) = node(), node()
    primary.call("CLUSTER", "ADDSLOTSRANGE", "0", str(SLOTS - 1))
    replica.call("CLUSTER", "MEET", "127.0.0.1", str(primary.port), bus)
    name = primary.call("CLUSTER", "MYID")
    wait_until(lambda: replica.call("CLUSTER", "REPLICATE", name) == "OK", "the nodes to meet")
    wait_until(lambda: "state=online" in primary.call("INFO", "replication"), "the replica's first copy")
    wait_until(lambda: all("state:ok" in it.call("CLUSTER", "INFO") for it in (primary, replica)), "slots")
    # The first node is down, and the second has to point to the primary.
    join(f"redis+cluster://127.0.0.1:{free_port()},127.0.0.1:{replica.port}")
    apply = start_gated(project, tmp_path / "gate")
    primary.process.kill()
    assert replica.call("CLUSTER", "FAILOVER", "TAKEOVER") == "OK"
    expect_finish(project, apply, tmp_path / "gate")


def test_a_cluster_url_is_refused_for_a_plain_server(project, valkey):
    project.write("main.tf", ONE)
    project.env["NIGARI_TOKEN"] = "token"
    url = valkey.url.replace("redis:", "redis+cluster:")
    assert "not in cluster mode" in project.apply(f"-redis={url}", code=1).text


def test_a_restricted_user_waits_for_the_replica_too(project, processes, join):
    user = ["--user", "app", "on", ">fake", "~nigari:*", "+@all", "-@dangerous"]
    primary = Valkey(processes, "--repl-diskless-sync-delay", "0", *user)
    Valkey(processes, "--replicaof", "127.0.0.1", str(primary.port))
    wait_until(lambda: "state=online" in primary.call("INFO", "replication"), "the replica's first copy")
    cluster = join(primary.url.replace("//", "//app:fake@"))
    project.write("main.tf", ONE)
    primary.call("CONFIG", "RESETSTAT")
    project.apply()
    assert "does not show its settings" in cluster.logs()
    calls = dict(
        line.split(",")[0].split(":calls=") for line in primary.call("INFO", "commandstats").split()[2:]
    )
    assert int(calls["cmdstat_wait"]) >= int(calls["cmdstat_xadd"]) + int(calls["cmdstat_sadd"])


def test_a_client_certificate_and_an_authority_of_ones_own(project, processes, join, tmp_path):
    authority = Certificate(tmp_path / "authority", AUTHORITY)
    server, client = (Certificate(tmp_path / name, LEAF, issuer=authority) for name in ("server", "client"))
    port = free_port()
    files = {"cert": server.path, "key": server.key, "ca-cert": authority.path}
    options = [word for name, path in files.items() for word in (f"--tls-{name}-file", str(path))]
    Valkey(processes, "--tls-port", str(port), *options)
    url = f"rediss://127.0.0.1:{port}?tls_ca={authority.path}"
    project.write("main.tf", ONE)
    project.env["NIGARI_TOKEN"] = "token"
    assert "Redis" in project.apply(f"-redis={url}", code=1).text
    join(f"{url}&tls_cert={client.path}&tls_key={client.key}")
    assert "1 added" in project.apply().text


def test_a_full_redis_refuses_new_runs_and_lets_an_apply_finish(project, new_project, valkey, join, tmp_path):
    cluster, other = join(valkey.url), new_project("other")
    other.env |= cluster.client_env
    other.write("main.tf", ONE)
    apply = start_gated(project, tmp_path / "gate")
    valkey.call("CONFIG", "SET", "maxmemory", "1")
    assert "is full: it has no memory left" in other.plan(code=1).text
    expect_finish(project, apply, tmp_path / "gate")
    valkey.call("CONFIG", "SET", "maxmemory", "0")
    other.apply()


def test_the_key_is_changed_while_a_run_goes_on(project, valkey, join, tmp_path):
    cluster = join(valkey.url, env={"NIGARI_REDIS_KEY": "old"}, coordinator_flags=["-lease=2s"])
    coordinator = cluster.coordinators[0]
    apply = start_gated(project, tmp_path / "gate")
    coordinator.env = cluster.env | {"NIGARI_REDIS_KEY": "new", "NIGARI_REDIS_FALLBACK_KEY": "old"}
    cluster.restart_coordinator(0)
    coordinator.wait_for_log("the fallback can go")
    coordinator.env = cluster.env | {"NIGARI_REDIS_KEY": "new"}
    cluster.restart_coordinator(0)
    expect_finish(project, apply, tmp_path / "gate")
