"""An encrypted state on a cluster: the client fetches the keys, and they are never stored."""

import pytest

from harness.encryption import BOTH, CONFIGURATION, MARKER, encrypt, files_with, fixed_key, key_from_a_program
from harness.trial import SLOTS

OPTIONS = {"coordinator_flags": ["-lease=3s"], "worker_flags": [f"-slots={SLOTS}"]}


@pytest.mark.usefixtures("each_backend")
def test_an_apply_migrates_and_tofu_reads_the_result(project, start_cluster, state_server, tmp_path):
    project.write("main.tf", CONFIGURATION)
    project.tofu("init")
    project.tofu("apply", "-auto-approve")
    start_cluster(workers=1)
    key = key_from_a_program(project)
    migration = "state {\nmethod = method.aes_gcm.main\nfallback { method = method.unencrypted.none }\n}"
    encrypt(project, f'{key}method "unencrypted" "none" {{}}\n{migration}')
    project.apply()
    encrypt(project, key + BOTH)
    project.plan("-var=size=2", "-out=saved")
    assert "1 added" in project.apply("saved").text
    project.tofu("plan", "-detailed-exitcode", "-var=size=2")
    assert MARKER.encode() not in state_server.state
    assert files_with(MARKER, tmp_path) == []
    encrypt(project, fixed_key() + BOTH)
    assert "is the wrong one" in project.plan(code=1).text


def test_after_a_takeover_the_keys_come_again_from_a_client(trial, project, start_cluster, state_server):
    project.write("backend.tf.json", state_server.backend())
    encrypt(project, key_from_a_program(project) + BOTH)
    cluster = start_cluster(**OPTIONS)
    trial.start().kill()
    cluster.restart_coordinator(0)
    trial.expect_finish(project.start("runs", "attach"))
    assert b"encrypted_data" in state_server.state


def test_a_method_that_is_a_program_is_refused_where_the_coordinator_writes(
    project, start_cluster, state_server
):
    project.write("backend.tf.json", state_server.backend())
    project.write("main.tf", CONFIGURATION)
    project.write("same.sh", """echo '{"magic": "OpenTofu-External-Encryption-Method", "version": 1}'; cat""")
    commands = 'encrypt_command = ["sh", "same.sh"]\ndecrypt_command = ["sh", "same.sh"]'
    encrypt(
        project, f'method "external" "main" {{\n{commands}\n}}\nstate {{ method = method.external.main }}'
    )
    project.init()
    start_cluster(workers=0)
    assert "cannot be used on a cluster" in project.apply(code=1).text
