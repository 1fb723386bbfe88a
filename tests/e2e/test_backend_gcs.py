"""What is particular to the gcs backend: its logins, its keys, and its lock's generation."""

import base64
import json
import re

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from harness import environment
from harness.holding import start_holding, use_backend
from harness.project import QUIET
from harness.services.google import Google, claims

TOKEN_URL = "https://login.google.test/token"
USER = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "token_uri": TOKEN_URL}
FEDERATED = {
    "type": "external_account",
    "audience": "//iam.google.test/projects/1/locations/global/workloadIdentityPools/p/providers/ci",
    "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
    "token_url": TOKEN_URL,
    "credential_source": {"file": "job-token"},
}


@pytest.fixture
def google(project, tmp_path):
    with Google(tmp_path / "google") as server:
        project.env |= server.env | {"HOME": str(project.folder)}
        use_backend(project, "gcs", server.arguments())
        yield server


def test_each_login_is_preferred_to_the_one_before(project, google):
    def token(**variables):
        project.env |= variables
        project.init("-reconfigure")
        return google.token

    assert token() == "instance"
    gcloud = ".config/gcloud/application_default_credentials.json"
    project.write(gcloud, json.dumps(USER | {"refresh_token": "user"}))
    assert token() == "for-user"
    project.write("job-token", "job")
    assert (
        token(GOOGLE_APPLICATION_CREDENTIALS=str(project.write("ci.json", json.dumps(FEDERATED))))
        == "for-job"
    )

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )
    account = {"type": "service_account", "client_email": "robot@a.test", "private_key": key.decode()}
    project.write("key.json", "\ufeff" + json.dumps(account | {"private_key_id": "1", "project_id": "a"}))
    assert claims(token(GOOGLE_CREDENTIALS="~/key.json"))["iss"] == "robot@a.test"
    assert token(GOOGLE_BACKEND_CREDENTIALS=json.dumps(USER | {"refresh_token": "own"})) == "for-own"
    assert token(GOOGLE_OAUTH_ACCESS_TOKEN="given") == "given"


def test_a_service_account_is_impersonated(project, google):
    chain = {"impersonate_service_account": "last", "impersonate_service_account_delegates": ["first"]}
    use_backend(
        project,
        "gcs",
        google.arguments() | chain | {"access_token": "given", "universe_domain": "google.test"},
    )
    project.init()
    assert google.token == "given>projects/-/serviceAccounts/first>last"


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"access_token": "revoked"}, "storage.objects.get"),
        ({"bucket": "other"}, "bucket does not exist"),
        ({"credentials": json.dumps(USER | {"refresh_token": "expired"})}, "invalid_grant"),
        ({"credentials": "missing.json"}, "neither JSON nor a file"),
        ({"encryption_key": "c2hvcnQ="}, '"encryption_key"'),
    ],
)
def test_a_failure_is_named_and_is_no_empty_state(project, google, arguments, named):
    source = {"backend": "gcs", "config": google.arguments() | arguments}
    project.write("backend.tf.json", json.dumps({"data": {"terraform_remote_state": {"other": source}}}))
    assert named in project.plan(code=1).text


def test_both_tools_use_the_customer_s_key(project, google):
    project.write("key", base64.b64encode(bytes(32)).decode() + "\n")
    project.env |= {"GOOGLE_ENCRYPTION_KEY": "key", "GOOGLE_OAUTH_ACCESS_TOKEN": "given"}
    project.init()
    project.apply()
    assert project.tofu("output", "-raw", "size").stdout == "1"
    assert "key is incorrect" in project.nigari("output", env={"GOOGLE_ENCRYPTION_KEY": ""}, code=1).text


def test_a_write_whose_answer_is_lost_is_no_conflict(project, google):
    project.init()
    google.answers_to_lose = 2
    project.nigari("apply", "-auto-approve", env={"GOOGLE_KMS_ENCRYPTION_KEY": "projects/a/key"})
    assert project.outputs() == {"size": 1}
    assert (google.answers_to_lose, google.objects["team/net/default.tfstate"].kms_key) == (
        0,
        "projects/a/key",
    )


def test_both_tools_know_a_lock_by_its_generation(project, google):
    project.env["GOOGLE_OAUTH_ACCESS_TOKEN"] = "given"
    project.init()
    start_holding(project, environment.nigari()).kill()
    generation = re.search(r"\bID: (\d+)", project.tofu("plan", *QUIET, code=1).text)[1]
    project.nigari("force-unlock", "-force", generation)
    assert list(google.objects) == ["team/net/default.tfstate"]


def test_a_coordinator_sends_no_file_for_a_client(project, google, start_cluster):
    project.write("job-token", "job")
    project.env |= {"GOOGLE_CREDENTIALS": json.dumps(FEDERATED), "NIGARI_PASS_ENV": "GOOGLE_*"}
    project.init()
    start_cluster(workers=1, env=google.env)
    assert "which a coordinator does not use" in project.plan(code=1).text
