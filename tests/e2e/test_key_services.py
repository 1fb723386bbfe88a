"""Keys from services: the real Vault, moto's KMS, and stand-ins for Google's and Azure's."""

import base64
import json
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from harness import environment, web
from harness.encryption import BOTH, CONFIGURATION, MARKER, encrypt, files_with, provided_key, take_turns
from harness.loopback import Reply
from harness.moto import Moto
from harness.ports import free_port
from harness.services.azure import Azure
from harness.services.stand_in import StandIn, reply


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


def reversed_bytes(text, decode, encode):
    """What the stand-ins call encrypting, and decrypting."""
    return encode(decode(f"{text}==")[::-1]).decode()


class KeyVault(Azure):
    """The key `state`, whose current version is `v1`."""

    resource = "https://azure.test"

    def serve(self, request):
        if request.headers["Host"] != "keys.azure.test":
            return super().serve(request)
        if request.headers["Authorization"] != "Bearer https://azure.test/.default":
            challenge = f'Bearer authorization="https://login.azure.test/tenant", resource="{self.resource}"'
            return Reply(401, headers={"WWW-Authenticate": challenge})
        given = json.loads(request.body)
        extra = {"iv": "aXY", "tag": "dGFn"} if given["alg"] == "A256GCM" else {}
        is_whole = request.path == "/keys/state/v1/decrypt" and extra.items() <= given.items()
        if not is_whole and request.path.replace("//", "/") != "/keys/state/encrypt":
            return reply({"error": {"message": "no such key"}}, 404)
        value = reversed_bytes(given["value"], base64.urlsafe_b64decode, base64.urlsafe_b64encode).rstrip("=")
        return reply({"kid": "https://keys.azure.test/keys/state/v1", "value": value} | extra)


@pytest.mark.parametrize("kind", ["", "symmetric = true\nsymmetric_key_size = 256"])
def test_azure_vault(project, tmp_path, kind):
    answer = '{"accessToken": "https://azure.test/.default", "expires_on": 4000000000, "azure-cli": "2.70.0"}'
    program = project.write("bin/az", f"#!/bin/sh\necho '{answer}'")
    program.chmod(0o755)
    with KeyVault(tmp_path / "azure") as vault:
        project.env |= vault.env | {"PATH": f"{program.parent}:{project.env['PATH']}"}
        arguments = (
            f'vault_uri = "https://keys.azure.test"\nvault_key_name = "state"\nkey_length = 32\n{kind}'
        )
        encrypt(project, provided_key("azure_vault", arguments) + BOTH)
        take_turns(project)
        encrypt(project, provided_key("azure_vault", arguments.replace('"state"', '"other"')) + BOTH)
        assert "404 Not Found: no such key" in project.plan(code=1).text
        vault.resource = "https://manager.azure.test"
        assert "which is not its domain" in project.plan(code=1).text


class CloudKms(StandIn):
    KEY = "projects/p/locations/global/keyRings/r/cryptoKeys/state"

    def serve(self, request):
        if request.headers["Authorization"] != "Bearer made-up":
            return reply({"error": {"message": "Permission denied"}}, 403)
        operations = {"encrypt": ("plaintext", "ciphertext"), "decrypt": ("ciphertext", "plaintext")}
        given, made = operations[request.path.removeprefix(f"/v1/{self.KEY}:")]
        return reply(
            {made: reversed_bytes(json.loads(request.body)[given], base64.b64decode, base64.b64encode)}
        )


def test_gcp_kms(project, tmp_path):
    """tofu speaks gRPC to this service, so it cannot take a turn."""
    with CloudKms(tmp_path / "google", "cloudkms.google.test") as kms:
        project.env |= kms.env | {
            "GOOGLE_CLOUD_UNIVERSE_DOMAIN": "google.test",
            "GOOGLE_OAUTH_ACCESS_TOKEN": "made-up",
        }
        project.write("main.tf", CONFIGURATION)
        encrypt(project, provided_key("gcp_kms", f'kms_encryption_key = "{kms.KEY}"\nkey_length = 32') + BOTH)
        project.apply()
        project.plan("-detailed-exitcode")
        assert files_with(MARKER, project.folder) == []
        metadata = json.loads(base64.b64decode(project.state()["meta"]["key_provider.gcp_kms.main"]))
        assert {name: len(base64.b64decode(value)) for name, value in metadata.items()} == {"ciphertext": 32}
        project.env["GOOGLE_OAUTH_ACCESS_TOKEN"] = "revoked"
        assert "403 Forbidden: Permission denied" in project.plan(code=1).text
