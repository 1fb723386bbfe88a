"""The s3 backend as companies run it: where credentials and endpoints come from, and what AWS refuses."""

import hashlib
import json
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl

import pytest

from harness import environment
from harness.holding import start_holding, use_backend
from harness.loopback import LoopbackServer, Reply, Request
from harness.project import Project

LATER = "2099-01-01T00:00:00Z"


def refusal(status: int, code: str, **headers: str) -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code></Error>".encode(), headers)


class Aws(LoopbackServer):
    """Enough of S3, DynamoDB, STS, SSO and the metadata services. A key says where it came from."""

    def __init__(self) -> None:
        super().__init__()
        self.objects: dict[str, bytes] = {}
        self.items: dict[str, dict] = {}
        self.readers: list[str] = []
        # Replies to give first, by the operation.
        self.faults: dict[str, list[Reply]] = {}

    def answer(self, request: Request) -> Reply:
        self.last = request
        who = re.search(r"Credential=([^/]*)|$", request.headers.get("Authorization", ""))[1]
        target = request.headers.get("X-Amz-Target", "").rpartition(".")[2]
        form = dict(parse_qsl(request.body.decode())) if request.method == "POST" and not target else {}
        if faults := self.faults.get(target or form.get("Action") or request.method):
            return faults.pop(0)
        if target:
            return self.table(target, json.loads(request.body))
        if form:
            role = f"{who or form['WebIdentityToken']}+{form['RoleArn'].rpartition('/')[2]}"
            keys = {"AccessKeyId": role, "SecretAccessKey": "x", "SessionToken": "x", "Expiration": LATER}
            body = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
            for element in ("Credentials", f"{form['Action']}Result", f"{form['Action']}Response"):
                body = f"<{element}>{body}</{element}>"
            return Reply(200, body.encode())
        if not request.path.startswith("/states"):
            return self.credentials(request.path)
        self.readers.append(who)
        if request.method == "PUT":
            self.objects[request.path] = request.body
        elif "list-type" in request.query:
            return Reply(200, b"<ListBucketResult/>")
        elif request.path not in self.objects:
            return refusal(404, "NoSuchKey")
        return Reply(200, self.objects[request.path] if request.method == "GET" else b"")

    def credentials(self, path: str) -> Reply:
        if path == "/federation/credentials":
            keys = {"accessKeyId": "sso", "secretAccessKey": "x", "sessionToken": "x", "expiration": 4 << 40}
            return Reply(200, json.dumps({"roleCredentials": keys}).encode())
        if path.endswith(("/token", "/security-credentials/")):
            return Reply(200, b"instance", {"x-aws-ec2-metadata-token-ttl-seconds": "600"})
        keys = {
            "AccessKeyId": path.rpartition("/")[2],
            "SecretAccessKey": "x",
            "Token": "x",
            "Expiration": LATER,
        }
        return Reply(200, json.dumps(keys).encode())

    def table(self, operation: str, call: dict) -> Reply:
        key = (call.get("Item") or call["Key"])["LockID"]["S"]
        if operation == "GetItem":
            return Reply(200, json.dumps({"Item": self.items.get(key)}).encode())
        if operation == "DeleteItem":
            del self.items[key]
        elif key in self.items and "ConditionExpression" in call:
            return table_refusal("ConditionalCheckFailedException")
        else:
            self.items[key] = call["Item"]
        return Reply(200, b"{}")


def table_refusal(code: str) -> Reply:
    return Reply(400, json.dumps({"__type": f"dynamodb#{code}"}).encode())


@pytest.fixture
def aws(project: Project) -> Iterator[Aws]:
    """Every service is here, and whatever else `project` might ask for would come here as to a proxy."""
    with Aws() as aws:
        project.env |= dict.fromkeys(
            ["AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "HTTP_PROXY", "HTTPS_PROXY"], aws.url
        )
        project.env |= {"HOME": str(project.folder), "AWS_CONFIG_FILE": "config"}
        yield aws


def use_s3(project: Project, **arguments: object) -> None:
    use_backend(project, "s3", {"bucket": "states", "key": "app"} | arguments)


def keys(name: str) -> str:
    return f"aws_access_key_id = {name}\naws_secret_access_key = x\n"


def role(name: str) -> str:
    return f"role_arn = arn:aws:iam::111111111111:role/{name}\n"


SSO = "sso_start_url = https://sso.test\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = r\n"
PROCESS = json.dumps({"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "x"})
PROFILES = f"""\ufeff[default]
{keys("default")}
[profile bare]
region = us-east-1
[profile first]
{role("first")}source_profile = default
[profile second]
{role("second")}source_profile = first
[profile own]
{role("own")}source_profile = own
{keys("own")}
[profile oidc]
{role("oidc")}web_identity_token_file = token
[profile task]
{role("task")}credential_source = EcsContainer
[profile sso]
{SSO}
[profile exported]
{SSO}{keys("exported")}
[profile process]
credential_process = echo '{PROCESS}'
[profile login]
login_session = arn:aws:iam::111111111111:user/a
""".replace("\n", "\r\n")
KEYS = {"AWS_ACCESS_KEY_ID": "variables", "AWS_SECRET_ACCESS_KEY": "x"}
WEB = {"AWS_WEB_IDENTITY_TOKEN_FILE": "token", "AWS_ROLE_ARN": "arn:aws:iam::111111111111:role/ci"}
CONTAINER = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "{url}/container"}


@pytest.mark.parametrize(
    ("profile", "env", "reader"),
    [
        (None, {}, "default"),
        (None, KEYS | WEB | {"AWS_PROFILE": "first"}, "variables"),
        (None, {"AWS_ACCESS_KEY": "old", "AWS_SECRET_KEY": "x"}, "old"),
        (None, WEB | {"AWS_PROFILE": "first"}, "jwt+ci"),
        (None, CONTAINER | {"AWS_PROFILE": "bare"}, "container"),
        ("bare", {"AWS_EC2_METADATA_DISABLED": "false"}, "instance"),
        ("second", KEYS | WEB, "default+first+second"),
        ("own", {}, "own+own"),
        ("oidc", {}, "jwt+oidc"),
        ("task", CONTAINER, "container+task"),
        ("sso", {}, "sso"),
        ("exported", {}, "exported"),
        ("process", {}, "process"),
        ("login", {}, "process"),
    ],
)
def test_credentials_are_taken_in_opentofu_s_order(project, aws, profile, env, reader):
    project.write("config", PROFILES)
    project.write("token", "jwt\n")
    session = {"accessToken": "x", "expiresAt": LATER}
    project.write(f".aws/sso/cache/{hashlib.sha1(b'https://sso.test').hexdigest()}.json", json.dumps(session))
    project.write("bin/aws", f"#!/bin/sh\n[ $2 = export-credentials ] && echo '{PROCESS}'").chmod(0o755)
    del project.env["AWS_ACCESS_KEY_ID"], project.env["AWS_SECRET_ACCESS_KEY"]
    project.env |= {name: value.format(url=aws.url) for name, value in env.items()}
    project.env["PATH"] = f"{project.folder}/bin:{project.env['PATH']}"
    use_s3(project, profile=profile)
    project.init()
    assert set(aws.readers) == {reader}


@pytest.mark.parametrize(
    "setting", ["endpoint_url = {url}", "services = own\n[services own]\ns3 =\n  endpoint_url = {url}"]
)
def test_a_profile_says_where_s3_is(project, aws, setting):
    project.write("config", f"[profile store]\n{setting.format(url=project.env.pop('AWS_ENDPOINT_URL'))}\n")
    use_s3(project)
    assert '"stor"' in project.nigari("init", code=1, env={"AWS_PROFILE": "stor"}).text
    project.nigari("init", env={"AWS_PROFILE": "store"})
    assert aws.readers


def test_a_key_with_dots_names_the_objects_that_tofu_uses(project, aws):
    use_s3(project, key="./app", retry_mode="adaptive")
    project.init()
    project.apply()
    project.nigari("workspace", "new", "blue")
    assert sorted(aws.objects) == ["/states/./app", "/states/env%3A/blue/app"]


def test_a_throttled_call_is_made_again(project, aws):
    use_s3(project, dynamodb_table="locks", assume_role={"role_arn": "arn:aws:iam::111111111111:role/a"})
    project.init()
    throttled = b"<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>"
    aws.faults = {
        "AssumeRole": [Reply(400, throttled)],
        "PutItem": [table_refusal("ProvisionedThroughputExceededException")],
        "DeleteItem": [table_refusal("ThrottlingException")],
        "GET": [refusal(503, "SlowDown"), refusal(400, "RequestTimeout")],
    }
    project.plan()
    assert not any(aws.faults.values())
    assert not aws.items


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (refusal(403, "AccessDenied"), "403 Forbidden: AccessDenied"),
        (refusal(404, "NoSuchBucket"), "NoSuchBucket"),
        (
            refusal(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-west-1"}),
            "in the region eu-west-1",
        ),
        (Reply(404, b"no such page"), "404 Not Found"),
    ],
)
def test_a_refusal_is_named_and_is_no_empty_state(project, aws, reply, said):
    use_s3(project)
    project.init()
    aws.faults["GET"] = [reply] * 3
    assert said in project.plan(code=1).text
    assert aws.faults["GET"]


def test_a_role_without_the_table_plans_without_a_lock(project, aws):
    use_s3(project, dynamodb_table="locks")
    project.init()
    project.apply()
    aws.faults = {
        operation: [table_refusal("AccessDeniedException")] * 9 for operation in ("GetItem", "PutItem")
    }
    assert "AccessDeniedException" in project.plan(code=1).text
    project.plan("-lock=false", "-detailed-exitcode")


def test_a_recovery_repairs_the_digest_that_a_killed_run_did_not_write(project, aws):
    use_s3(project, dynamodb_table="locks")
    project.init()
    start_holding(project, environment.nigari()).kill()
    aws.items["states/app-md5"]["Digest"]["S"] = "0" * 32
    assert "Recovered run" in project.apply().text


def test_an_instance_s_role_is_found_without_a_token_unless_that_is_forbidden(project, aws):
    del project.env["AWS_ACCESS_KEY_ID"], project.env["AWS_EC2_METADATA_DISABLED"]
    aws.faults["PUT"] = [Reply(403)] * 9
    use_s3(project)
    assert (
        "instance's role" in project.nigari("init", code=1, env={"AWS_EC2_METADATA_V1_DISABLED": "true"}).text
    )
    project.init()
    assert set(aws.readers) == {"instance"}


def test_a_wrong_clock_gives_way_to_the_server_s(project, aws):
    use_s3(project)
    aws.faults["GET"] = [refusal(403, "RequestTimeTooSkewed", Date="Mon, 01 Jan 2001 00:00:00 GMT")]
    project.env["TF_APPEND_USER_AGENT"] = " job/7 "
    project.init()
    assert aws.last.headers["X-Amz-Date"].startswith("20010101")
    assert aws.last.headers["User-Agent"].endswith(" job/7")


def test_a_command_logs_in_once(project, aws):
    project.write("config", f"[profile asks]\ncredential_process = echo >>asked && echo '{PROCESS}'\n")
    use_s3(project, profile="asks")
    project.init()
    project.apply()
    project.nigari("workspace", "new", "blue")
    assert project.read("asked") == "\n" * 3
