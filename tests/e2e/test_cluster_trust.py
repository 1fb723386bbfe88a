"""Who may use a cluster, what it refuses, and where secrets do not go."""

import pytest

from harness import environment
from harness.ports import free_port, listening
from harness.processes import run

ONE = 'resource "terraform_data" "a" {}'
ROLES = {"NIGARI_WORKER_TOKEN": "works", "NIGARI_SUBMITTER_TOKEN": "submits", "NIGARI_VIEWER_TOKEN": "views"}


@pytest.fixture
def start_coordinator(project, processes, valkey):
    def start(*flags, env, scheme="http"):
        port = free_port()
        command = [environment.nigari(), "coordinator", "-data-dir=.", f"-listen=127.0.0.1:{port}", *flags]
        coordinator = processes.start("coordinator", [*command, f"-redis={valkey.url}"], project.env | env)
        coordinator.wait_for(lambda: listening(port), "its port opened")
        project.env["NIGARI_COORDINATOR"] = f"{scheme}://127.0.0.1:{port}"
        return coordinator

    return start


def start_worker(project, env):
    return project.processes.start(
        "worker", [environment.nigari(), "worker", "-data-dir=."], project.env | env
    )


def test_each_token_opens_only_its_role(project, start_coordinator):
    coordinator = start_coordinator(env=ROLES | {"NIGARI_REDIS_KEY": "key"})
    project.write("main.tf", ONE)

    def as_one_who(token, *args, code):
        return project.nigari(*args, code=code, env={"NIGARI_TOKEN": token}).text

    assert "token is wrong" in as_one_who("guesses", "workers", code=1)
    assert "viewer's token" in as_one_who("works", "workers", code=1)
    assert "submitter's token" in as_one_who("views", "plan", code=1)
    assert "submitter's token" in as_one_who("views", "runs", "discard", "0", code=1)
    impostor = start_worker(project, {"NIGARI_TOKEN": "submits"})
    assert impostor.wait() == 1
    assert "worker's token" in impostor.log()

    start_worker(project, {"NIGARI_TOKEN": "works"})
    as_one_who("submits", "apply", "-auto-approve", code=0)
    assert "succeeded" in as_one_who("views", "runs", "list", code=0)
    assert "guesses" not in coordinator.log()


def test_a_coordinator_needs_a_token(project, valkey):
    said = project.nigari("coordinator", "-data-dir=data", f"-redis={valkey.url}", code=1).text
    assert "NIGARI_TOKEN" in said


def test_a_coordinator_does_not_listen_beyond_loopback_without_tls(project, valkey):
    project.env["NIGARI_TOKEN"] = "token"
    flags = ["-data-dir=data", f"-redis={valkey.url}", f"-listen=0.0.0.0:{free_port()}"]
    assert "needs TLS" in project.nigari("coordinator", *flags, code=1).text


def test_tls_with_an_authority_of_ones_own(project, start_coordinator, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    openssl = [
        *(
            environment.program("openssl"),
            "req",
            "-x509",
            "-nodes",
            "-newkey",
            "rsa:2048",
            "-subj",
            "/CN=test",
        ),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
        *("-keyout", key, "-out", certificate),
    ]
    assert run(openssl, tmp_path, project.env).code == 0
    project.env["NIGARI_TOKEN"] = "token"
    start_coordinator(f"-tls-cert={certificate}", f"-tls-key={key}", env={}, scheme="https")
    assert "certificate" in project.nigari("workers", code=1).text
    project.env["NIGARI_CA"] = str(certificate)
    start_worker(project, {})
    project.write("main.tf", 'resource "null_resource" "a" {}')
    project.init()
    assert "1 added" in project.apply().text


def test_an_oversized_message_is_refused_and_the_coordinator_goes_on(project, start_cluster):
    start_cluster(workers=1, coordinator_flags=["-max-message=100000"])
    project.write("main.tf", f"{ONE}\n# {'x' * 3_000_000}")
    assert "over the limit of 100000 bytes" in project.apply(code=1).text
    project.write("main.tf", ONE)
    project.apply()


def test_only_the_named_environment_travels(project, start_cluster):
    start_cluster(workers=1)
    command = "echo $SENT_ONE,$KEPT,$NIGARI_TOKEN >seen"
    project.write(
        "main.tf",
        f'resource "terraform_data" "a" {{\n provisioner "local-exec" {{ command = "{command}" }}\n}}',
    )
    project.env |= {"SENT_ONE": "sent", "KEPT": "kept"}
    project.apply("-pass-env=SENT_*,NIGARI_*")
    assert project.read("seen") == "sent,,\n"


def test_secrets_reach_no_log_and_nothing_readable_in_redis(project, start_cluster, valkey):
    cluster = start_cluster(workers=2, env={"TF_LOG": "trace", "TF_LOG_PROVIDER": "off"})
    secrets = {
        "TF_VAR_kept": "sensitive-value",
        "TF_VAR_passing": "ephemeral-value",
        "PASSED": "passed-value",
    }
    project.env |= secrets
    project.write("bundled.txt", "bundled-value")
    project.write(
        "main.tf",
        """
        variable "kept" { sensitive = true }
        variable "passing" { ephemeral = true }
        resource "terraform_data" "a" {
          input = var.kept
          provisioner "local-exec" { command = "echo ${var.kept} ${var.passing}" }
        }
        output "kept" {
          value     = var.kept
          sensitive = true
        }
        """,
    )
    said = project.apply("-pass-env=PASSED").text
    said += project.nigari("runs", "show", "-json").text + project.nigari("runs", "list", "-json").text
    assert project.outputs() == {"kept": "sensitive-value"}
    assert b"journal" in valkey.stored_bytes()
    for secret in [*secrets.values(), "bundled-value", project.env["NIGARI_TOKEN"]]:
        assert secret not in said + cluster.logs()
        assert secret.encode() not in valkey.stored_bytes()
