"""The image and the Compose cluster, with real providers and a leader that is killed."""

import json
import secrets
import shutil
import ssl
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import environment, web
from harness.ledger import Ledger
from harness.ports import free_port
from harness.trial import HOSTS, SLOTS, SPREAD, Trial, is_host
from harness.waiting import wait_until
from system.images import write_root

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def deploy(new_project):
    """A copy of the Compose folder, with credentials. All that Docker makes bears its project's name."""
    deploy = new_project("deploy")
    shutil.copy(DEPLOY / "compose" / "compose.yaml", deploy.folder)
    deploy.nigari("cluster", "credentials", "-out=credentials", "-hosts=coordinator-1,coordinator-2")
    name = f"nigari-test-{secrets.token_hex(4)}"
    ports = {f"NIGARI_{kind}_{n}": f"127.0.0.1:{free_port()}" for kind in ("LISTEN", "HTTP") for n in (1, 2)}
    deploy.env |= ports | {
        "COMPOSE_PROJECT_NAME": name,
        "COMPOSE_HTTP_TIMEOUT": "120",
        "NIGARI_IMAGE": f"{name}:nigari",
        "VALKEY_IMAGE": f"{name}:valkey",
        "NIGARI_SLOTS": str(SLOTS),
        "NIGARI_LEASE": "5s",
    }
    return deploy


@pytest.fixture
def docker(deploy):
    return lambda *args, code=0: deploy.run(environment.program("docker"), *map(str, args), code=code)


@pytest.fixture
def images(deploy, docker):
    name, context = deploy.env["COMPOSE_PROJECT_NAME"], deploy.folder / "image"
    tools = {f"bin/{tool}": environment.program(tool) for tool in ("sh", "mkdir", "chown", "git", "ssh")}
    valkey = environment.program("valkey-server")
    authorities = {"etc/ssl/certs/ca-certificates.crt": deploy.folder / "credentials" / "ca.pem"}
    roots = {
        "base": (tools | authorities, [*tools.values(), environment.nigari()]),
        "valkey": ({"bin/valkey-server": valkey}, [valkey]),
    }
    with ExitStack() as made:
        for tag, (files, programs) in roots.items():
            write_root(deploy.folder / "root.tar", files, programs)
            docker("import", "--change=ENV PATH=/bin LD_LIBRARY_PATH=/lib", "root.tar", f"{name}:{tag}")
            made.callback(docker, "rmi", f"{name}:{tag}")
        context.mkdir()
        shutil.copy(DEPLOY / "image" / "Dockerfile", context)
        shutil.copy(environment.nigari(), context / "nigari")
        bases = [f"--build-arg={kind}_IMAGE={name}:base" for kind in ("BASE", "CERTIFICATES")]
        docker("build", "--force-rm", *bases, f"--tag={name}:nigari", context)
        made.callback(docker, "rmi", f"{name}:nigari")
        yield


@pytest.fixture
def compose(deploy, docker, images):
    is_plugin = docker("compose", "version", code=None).code == 0

    def compose(*args):
        if is_plugin:
            return docker("compose", *args)
        return deploy.run(environment.program("docker-compose"), *args)

    yield compose
    try:
        print(compose("logs", "--tail=30").stdout)
    finally:
        compose("down", "--volumes", "--timeout=0")


def test_the_cluster_grows_loses_its_leader_and_ends_with_the_exact_state(deploy, docker, compose, project):
    credentials = deploy.folder / "credentials"
    trust = ssl.create_default_context(cafile=credentials / "ca.pem")
    sites = {f"coordinator-{n}": f"https://{deploy.env[f'NIGARI_HTTP_{n}']}" for n in (1, 2)}
    project.env |= {
        "NIGARI_COORDINATOR": ",".join(f"https://{deploy.env[f'NIGARI_LISTEN_{n}']}" for n in (1, 2)),
        "NIGARI_TOKEN": (credentials / "submitter.env").read_text().strip().removeprefix("NIGARI_TOKEN="),
        "NIGARI_CA": str(credentials / "ca.pem"),
    }

    def leader():
        return next(
            (name for name, site in sites.items() if web.answers(f"{site}/leader", trust=trust)()), None
        )

    compose("up", "--detach")
    for site in sites.values():
        wait_until(web.answers(f"{site}/readyz", trust=trust), f"{site} to be ready")
    wait_until(leader, "a leader")
    worker = compose("ps", "-q", "worker").stdout.strip()
    (details,) = json.loads(docker("inspect", worker).stdout)
    assert details["Config"]["User"] == "65532:65532"
    for tool, flag in (("git", "--version"), ("ssh", "-V")):
        docker("exec", worker, tool, flag)
    # The worker's only network, on which this machine is the gateway.
    (network,) = details["NetworkSettings"]["Networks"].values()

    with Ledger(host=network["Gateway"]) as ledger:
        project.env["TF_VAR_api"] = ledger.url
        trial = Trial(project, ledger)
        # Answers are held while containers start, which can outlast the provider's usual minute.
        project.write("override.tf", 'provider "restapi" { timeout = 600 }')
        trial.prepare()
        ledger.hold(is_host)
        apply = project.start_apply(SPREAD)
        apply.wait_for(lambda: ledger.held >= SLOTS, "the one worker was full")
        compose("up", "--detach", "--no-deps", "--no-recreate", "--scale", "worker=3", "worker")
        apply.wait_for(lambda: ledger.held == HOSTS, "the new workers took their share")

        killed = wait_until(leader, "a leader")
        container = compose("ps", "-q", killed).stdout.strip()
        docker("update", "--restart=no", container)
        docker("kill", container)
        del sites[killed]
        successor = wait_until(leader, "the standby to lead")
        trial.expect_finish(apply)
        assert web.metrics(sites[successor], trust)["nigari_failovers_total"] >= 1
