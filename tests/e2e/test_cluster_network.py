"""A cluster behind proxies and slow links."""

import base64
import json
import random
import signal

from harness import environment
from harness.certificates import LEAF, Certificate
from harness.holding import CONFIGURATION
from harness.network import Tunnel, grpc_proxy
from harness.ports import free_port, listening

ONE = 'resource "terraform_data" "a" {}'


def test_a_frozen_worker_is_noticed_behind_a_proxy_that_answers_pings(project, start_cluster):
    cluster = start_cluster(workers=0, coordinator_flags=["-worker-grace=1s"])
    project.write("main.tf", CONFIGURATION.replace("touch holding", f"touch {project.folder}/../holding"))
    with grpc_proxy(cluster.ports[0]) as url:
        project.env["NIGARI_COORDINATOR"] = url
        worker = cluster.add_worker(f"-coordinator={url}")
        apply = project.start_apply("-var=hold=1")
        apply.wait_for((project.folder.parent / "holding").exists, "the provisioner")
        worker.signal(signal.SIGSTOP)
        assert apply.wait() == 1


def test_a_message_may_take_longer_than_the_silence_that_ends_a_link(project, start_cluster):
    cluster = start_cluster(workers=1)
    noise = base64.b64encode(random.Random(1).randbytes(1_100_000)).decode()
    project.write("main.tf", f"{ONE}\n# {noise}")
    project.write(".terraformignore", "main.tf")
    with Tunnel(cluster.ports[0], bytes_a_second=250_000) as tunnel:
        project.plan(f"-coordinator=http://127.0.0.1:{tunnel.port}")
    assert sum(tunnel.sizes) > 1_000_000


def test_a_plan_that_changes_nothing_sends_less_than_its_state(project, start_cluster):
    items = '{ for i in range(20) : "key${i}" => "value-${i}-${count.index}" }'
    project.write("main.tf", f'resource "terraform_data" "a" {{\n count = 400\n input = {items}\n}}')
    project.apply()
    cluster = start_cluster(workers=1)
    with Tunnel(cluster.ports[0]) as tunnel:
        project.plan("-detailed-exitcode", f"-coordinator=http://127.0.0.1:{tunnel.port}")
    assert sum(tunnel.sizes) < len(json.dumps(project.state()))


def test_clients_and_workers_go_through_https_proxy(project, processes, valkey, tmp_path):
    certificate = Certificate(tmp_path / "coordinator", LEAF, "subjectAltName=DNS:coordinator.test")
    port = free_port()
    project.env |= {"NIGARI_TOKEN": "token", "NIGARI_CA": str(certificate.path)}
    flags = [f"-listen=127.0.0.1:{port}", f"-tls-cert={certificate.path}", f"-tls-key={certificate.key}"]
    command = [environment.nigari(), "coordinator", "-data-dir=.", f"-redis={valkey.url}", *flags]
    processes.start("coordinator", command, project.env).wait_for(lambda: listening(port), "its port opened")
    project.write("main.tf", ONE)
    with Tunnel(port, connect=True) as proxy:
        project.env["HTTPS_PROXY"] = f"http://user:secret@127.0.0.1:{proxy.port}"
        project.env["NIGARI_COORDINATOR"] = "https://coordinator.test:7700"
        processes.start("worker", [environment.nigari(), "worker", "-data-dir=."], project.env)
        assert "1 added" in project.apply().text
    assert proxy.requests[0].startswith("CONNECT coordinator.test:7700 ")
    assert base64.b64encode(b"user:secret").decode() in proxy.requests[0]
    said = project.nigari("workers", code=1).text
    assert "by way of the proxy" in said
    assert "secret" not in said
    assert "HTTPS_PROXY" in project.nigari("workers", code=1, env={"HTTPS_PROXY": "ftp://127.0.0.1"}).text
