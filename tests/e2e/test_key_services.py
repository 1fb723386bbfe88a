"""Keys from services: the real Vault, moto's KMS, and stand-ins for Google's and Azure's."""

import json
from urllib.request import ProxyHandler, Request, build_opener

from harness import environment, web
from harness.encryption import BOTH, encrypt, provided_key, take_turns
from harness.moto import Moto
from harness.ports import free_port


def test_openbao(project, processes, start_cluster, state_server):
    host = f"127.0.0.1:{free_port()}"
    flags = ["-dev", "-dev-root-token-id=root", f"-dev-listen-address={host}", "-dev-no-store-token"]
    vault = processes.start("vault", [environment.program("vault"), "server", *flags])
    vault.wait_for(web.answers(f"http://{host}/v1/sys/mounts", "root"), "it was unsealed")
    for path, body in [("sys/mounts/team/transit", {"type": "transit"}), ("team/transit/keys/state", {})]:
        request = Request(f"http://{host}/v1/{path}", json.dumps(body).encode(), {"X-Vault-Token": "root"})
        build_opener(ProxyHandler({})).open(request).close()
    project.env |= {"BAO_ADDR": f"http://{host}", "VAULT_TOKEN": "root", "BAO_MAX_RETRIES": "0"}
    arguments = 'key_name = "state"\nkey_length = 16\ntransit_engine_path = "/team/transit"'
    encrypt(project, provided_key("openbao", arguments) + BOTH)
    take_turns(project)
    said = project.nigari("state", "list", env={"BAO_TOKEN": "revoked"}, code=1).text
    assert "key_provider.openbao.main" in said
    assert "403 Forbidden" in said

    # A coordinator asks for a key only of a remote state, and only with what the client passes.
    state_server.state = project.read("terraform.tfstate").encode()
    config = f'backend = "http"\nconfig = {{ address = "{state_server.url}/state" }}'
    project.write("remote.tf", f'data "terraform_remote_state" "other" {{\n{config}\n}}')
    remote = "remote_state_data_sources {\ndefault { method = method.aes_gcm.main }\n}"
    encrypt(project, provided_key("openbao", f'{arguments}\naddress = "http://{host}"') + BOTH + remote)
    project.apply()
    start_cluster(workers=1, env={"VAULT_TOKEN": "root"})
    assert "403 Forbidden" in project.plan(code=1).text
    project.plan("-pass-env=VAULT_TOKEN")

    vault.kill()
    assert f"no answer from http://{host}" in project.nigari("state", "list", code=1).text


def test_aws_kms(project, processes):
    moto = Moto(processes)
    key = moto.client("kms").create_key()["KeyMetadata"]["KeyId"]
    project.env["AWS_ENDPOINT_URL"] = moto.url
    role = 'assume_role = { role_arn = "arn:aws:iam::123456789012:role/keys" }'
    arguments = f'kms_key_id = "{key}"\nkey_spec = "AES_256"\nendpoints {{ sts = "{moto.url}" }}\n{role}'
    encrypt(project, provided_key("aws_kms", arguments) + BOTH)
    take_turns(project)
    encrypt(project, provided_key("aws_kms", arguments.replace(key, "alias/absent")) + BOTH)
    assert "key_provider.aws_kms.main: the server answered 400" in project.plan(code=1).text
