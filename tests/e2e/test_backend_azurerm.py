"""What is particular to the azurerm backend: its logins, snapshots and keys."""

import base64
import json
import os
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from harness.holding import use_backend
from harness.services.azure import ACCESS_KEY, SAS_TOKEN, Azure

APPLICATION = {"ARM_TENANT_ID": "tenant", "ARM_CLIENT_ID": "client"}
CI = "https://ci.azure.test/ci"
STORAGE = "https://storage.azure.com"


@pytest.fixture
def azure(project, tmp_path):
    with Azure(tmp_path / "azure") as server:
        project.env |= server.env | {"ARM_USE_CLI": "false", "ARM_USE_AZUREAD": "true"}
        use_backend(project, "azurerm", server.arguments())
        yield server


@pytest.mark.parametrize(
    ("variables", "grant"),
    [
        ({"ARM_CLIENT_SECRET": "secret"}, {"client_secret": "secret"}),
        ({"ARM_CLIENT_SECRET_FILE_PATH": "file"}, {"client_secret": "in-file"}),
        ({"ARM_USE_OIDC": "true", "ARM_OIDC_TOKEN_FILE_PATH": "file"}, {"client_assertion": "in-file"}),
        (
            {
                "ARM_USE_OIDC": "true",
                "ACTIONS_ID_TOKEN_REQUEST_URL": CI,
                "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "job",
            },
            {"client_assertion": "job for api://AzureADTokenExchange"},
        ),
        (
            {
                "ARM_USE_OIDC": "true",
                "ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID": "mine",
                "SYSTEM_OIDCREQUESTURI": CI,
                "SYSTEM_ACCESSTOKEN": "job",
            },
            {"client_assertion": "api-version=7.1&serviceConnectionId=mine"},
        ),
        (
            {
                "ARM_USE_AKS_WORKLOAD_IDENTITY": "true",
                "AZURE_TENANT_ID": "tenant",
                "AZURE_CLIENT_ID": "pod",
                "AZURE_FEDERATED_TOKEN_FILE": "token",
            },
            {"client_assertion": "projected", "client_id": "pod"},
        ),
        (
            {
                "ARM_USE_MSI": "true",
                "IDENTITY_ENDPOINT": "https://local.azure.test/identity",
                "IDENTITY_HEADER": "a",
            },
            {"resource": STORAGE, "client_id": "client"},
        ),
        ({"ARM_USE_MSI": "true", "MSI_ENDPOINT": "https://local.azure.test/identity"}, {"resource": STORAGE}),
    ],
)
def test_a_login_gives_a_token_for_storage(project, azure, variables, grant):
    project.write("file", "in-file\r\n")
    project.write("token", "projected")
    project.env |= APPLICATION | variables
    project.init()
    assert azure.token.startswith(STORAGE)
    assert grant.items() <= azure.grant.items()


def test_a_certificate_signs_an_assertion(project, azure):
    key = rsa.generate_private_key(65537, 2048)
    name, now = x509.Name.from_rfc4514_string("CN=client"), datetime.now(UTC)
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    certificate = unsigned.sign(key, hashes.SHA256())
    legacy = serialization.PrivateFormat.PKCS12.encryption_builder().hmac_hash(hashes.SHA1())
    legacy = legacy.key_cert_algorithm(pkcs12.PBES.PBESv1SHA1And3KeyTripleDESCBC).build(b"password")
    archive = pkcs12.serialize_key_and_certificates(None, key, certificate, None, legacy)
    project.env |= APPLICATION | {"ARM_CLIENT_CERTIFICATE": base64.b64encode(archive).decode()}
    assert "another password" in project.init(code=1).text

    project.env["ARM_CLIENT_CERTIFICATE_PASSWORD"] = "password"
    project.init()
    assertion = azure.grant["client_assertion"]
    header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in assertion.split("."))
    key.public_key().verify(
        signature, assertion.rpartition(".")[0].encode(), padding.PKCS1v15(), hashes.SHA256()
    )
    assert base64.urlsafe_b64decode(json.loads(header)["x5t"] + "==") == certificate.fingerprint(
        hashes.SHA1()
    )
    assert json.loads(claims)["aud"] == "https://login.azure.test/tenant/oauth2/v2.0/token"


def test_the_cli_s_login_fetches_the_account_s_key(project, azure):
    script = """\
        #!/bin/sh
        echo '{"id": "mine", "accessToken": "'"$4"'", "expires_on": 4000000000}'
    """
    project.write("bin/az", script).chmod(0o755)
    project.env |= {
        "PATH": f"{project.folder / 'bin'}:{os.environ['PATH']}",
        "ARM_USE_CLI": "",
        "ARM_USE_AZUREAD": "",
    }
    assert '"resource_group_name"' in project.init(code=1).text
    project.init("-backend-config=resource_group_name=group")
    project.apply()
    assert azure.token == "https://manager.azure.test"
    assert project.tofu("output", "-raw", "size", env={"ARM_ACCESS_KEY": ACCESS_KEY}).stdout == "1"


@pytest.mark.parametrize(
    ("variables", "arguments", "named"),
    [
        ({}, {}, "there is no Azure login"),
        ({"ARM_CLIENT_SECRET": "secret"}, {}, '"tenant_id" is not set'),
        (APPLICATION | {"ARM_CLIENT_SECRET": "wrong"}, {}, "AADSTS7000215"),
        ({"ARM_ACCESS_KEY": "d3Jvbmc="}, {}, "AuthenticationFailed"),
        ({"ARM_ACCESS_KEY": ACCESS_KEY}, {"container_name": "other"}, "ContainerNotFound"),
        ({"ARM_ACCESS_KEY": ACCESS_KEY}, {"storage_account_name": "a.test/"}, '"storage_account_name"'),
    ],
)
def test_a_failure_is_named_and_is_no_empty_state(project, azure, variables, arguments, named):
    source = {"backend": "azurerm", "config": azure.arguments() | arguments}
    project.write("backend.tf.json", json.dumps({"data": {"terraform_remote_state": {"other": source}}}))
    project.env |= variables
    assert named in project.plan(code=1).text


def test_a_write_takes_a_snapshot_and_keeps_the_metadata_and_the_key(project, azure):
    key = base64.b64encode(bytes(32)).decode()
    project.env |= {
        "ARM_SAS_TOKEN": f"?{SAS_TOKEN}",
        "ARM_SNAPSHOT": "true",
        "ARM_CUSTOMER_PROVIDED_KEY": key,
    }
    project.init()
    project.apply()
    (blob,) = azure.blobs.values()
    blob.metadata["x-ms-meta-owner"], before = "team", blob.snapshots
    project.apply("-var=size=2")
    assert (blob.metadata, blob.lease) == ({"x-ms-meta-owner": "team"}, None)
    assert blob.snapshots > before
    assert "Encryption" in project.nigari("output", env={"ARM_CUSTOMER_PROVIDED_KEY": ""}, code=1).text


def test_a_coordinator_sends_no_file_for_a_client(project, azure, start_cluster):
    project.write("file", "secret")
    project.env |= APPLICATION
    project.init("-backend-config=client_secret_file_path=file")
    start_cluster(workers=1, env=azure.env)
    assert '"client_secret_file_path" names a file' in project.plan(code=1).text
