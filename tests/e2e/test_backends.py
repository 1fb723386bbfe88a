"""tofu and nigari share a state in each backend: they take turns, and each keeps the other out."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import boto3
import botocore.config
import pytest

from harness import environment
from harness.cluster import Cluster
from harness.ports import free_port
from harness.postgres import PASSWORD, Postgres
from harness.processes import Process, Processes, prose
from harness.project import QUIET, Project
from harness.state import instances

# The provisioner of `slow` keeps an apply, and so its lock, open until the test creates the file `go`.
CONFIGURATION = """
variable "size" {
  type    = number
  default = 1
}
variable "hold" { default = 0 }
resource "terraform_data" "item" {
  count = var.size
  input = sensitive("<${count.index}>")
}
resource "terraform_data" "slow" {
  count = var.hold
  provisioner "local-exec" { command = "touch holding; until [ -e go ]; do sleep 0.05; done; rm go holding" }
}
output "size" { value = var.size }
"""

APPLY = ("apply", "-auto-approve", *QUIET)


class Moto:
    """With `checks_signatures`, only `keys` may call it."""

    def __init__(self, processes: Processes, checks_signatures: bool = False) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        env = environment.clean_environment()
        if checks_signatures:
            env["INITIAL_NO_AUTH_ACTION_COUNT"] = "5"
        processes.start(
            "moto", [environment.program("moto_server"), "-H", "127.0.0.1", "-p", str(port)], env
        ).wait_for_log("Running on")
        self.keys = {"AccessKeyId": "testing", "SecretAccessKey": "testing"}
        self.client("s3").create_bucket(Bucket="states")
        self.client("dynamodb").create_table(
            TableName="locks",
            KeySchema=[{"AttributeName": "LockID", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "LockID", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        if checks_signatures:
            iam = self.client("iam")
            policy = {
                "Version": "2012-10-17",
                "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}],
            }
            iam.create_user(UserName="user")
            iam.put_user_policy(UserName="user", PolicyName="all", PolicyDocument=json.dumps(policy))
            self.keys = iam.create_access_key(UserName="user")["AccessKey"]

    def client(self, service: str):
        return boto3.client(
            service,
            endpoint_url=self.url,
            region_name="us-east-1",
            aws_access_key_id=self.keys["AccessKeyId"],
            aws_secret_access_key=self.keys["SecretAccessKey"],
            config=botocore.config.Config(proxies={}),
        )

    def arguments(self, **more: object) -> dict[str, object]:
        endpoints = dict.fromkeys(["s3", "dynamodb", "sts", "iam"], self.url)
        return {
            "bucket": "states",
            "key": "team/net.tfstate",
            "endpoints": endpoints,
            "use_path_style": True,
        } | more


@pytest.fixture
def moto(processes: Processes) -> Moto:
    return Moto(processes)


@pytest.fixture
def postgres(processes: Processes, project: Project) -> Iterator[Postgres]:
    project.env["PGPASSWORD"] = PASSWORD
    with Postgres(processes) as server:
        yield server


def use_backend(project: Project, kind: str, arguments: dict[str, object]) -> None:
    project.write("main.tf", CONFIGURATION)
    project.write("backend.tf.json", json.dumps({"terraform": {"backend": {kind: arguments}}}))


@pytest.fixture
def backend(request: pytest.FixtureRequest, project: Project) -> str:
    """Gives `project` the backend that the test's parameter names, initialised by nigari."""
    match request.param:
        case "local":
            use_backend(project, "local", {"path": "states/main.tfstate"})
        case "http":
            project.write("main.tf", CONFIGURATION)
            project.write("backend.tf.json", request.getfixturevalue("state_server").backend())
        case "s3-lockfile":
            use_backend(project, "s3", request.getfixturevalue("moto").arguments(use_lockfile=True))
        case "s3-dynamodb":
            use_backend(project, "s3", request.getfixturevalue("moto").arguments(dynamodb_table="locks"))
        case "pg":
            use_backend(project, "pg", {"conn_str": request.getfixturevalue("postgres").conn_str()})
    project.init()
    return request.param


def pull(project: Project):
    return project.nigari("state", "pull").json()


def start_holding(project: Project, tool: Path, *flags: str) -> Process:
    process = project.start(*APPLY, "-var=hold=1", *flags, tool=tool)
    process.wait_for((project.folder / "holding").exists, "the provisioner")
    return process


def finish(project: Project, process: Process) -> None:
    project.write("go", "")
    assert process.wait() == 0, process.log()


@pytest.mark.parametrize("backend", ["local", "http", "s3-lockfile", "s3-dynamodb", "pg"], indirect=True)
def test_the_tools_take_turns_and_keep_each_other_out(project: Project, backend: str) -> None:
    holder = start_holding(project, environment.nigari())
    assert "state lock" in project.tofu("plan", *QUIET, code=1).text
    assert "locked" in project.plan(code=1).text
    finish(project, holder)
    first = pull(project)
    project.tofu("plan", "-detailed-exitcode", "-var=hold=1", *QUIET)

    holder = start_holding(project, environment.tofu(), "-var=size=2", "-replace=terraform_data.slow[0]")
    assert "locked" in project.plan(code=1).text
    waiter = project.start(*APPLY, "-var=size=3", "-lock-timeout=5m")
    waiter.wait_for_log("Waiting")
    finish(project, holder)
    assert waiter.wait() == 0, waiter.log()

    last = project.tofu("state", "pull").json()
    assert (last["lineage"], last["outputs"]["size"]["value"]) == (first["lineage"], 3)
    assert last["serial"] > first["serial"]
    assert instances(last)["terraform_data.item[0]"] == instances(first)["terraform_data.item[0]"]
    project.apply("-var=size=3")
    assert pull(project)["serial"] == last["serial"]


@pytest.mark.parametrize("backend", ["local", "s3-dynamodb", "pg"], indirect=True)
def test_the_tools_share_workspaces(project: Project, backend: str) -> None:
    project.nigari("workspace", "new", "blue")
    project.apply("-var=size=2")
    assert project.tofu("output", "-raw", "size").stdout == "2"
    project.tofu("workspace", "new", "green")
    assert project.nigari("workspace", "list").stdout == "  default\n  blue\n* green\n\n"
    assert "terraform_data.item[1]" in project.nigari("workspace", "delete", "blue", code=1).text
    project.nigari("workspace", "delete", "-force", "blue")
    assert "blue" not in project.tofu("workspace", "list").stdout
    project.nigari("workspace", "select", "-or-create", "blue")
    assert pull(project)["resources"] == []


@pytest.mark.parametrize("backend", ["http", "s3-lockfile", "s3-dynamodb", "pg"], indirect=True)
def test_a_killed_run_s_lock_is_taken_over_by_its_recovery(project: Project, backend: str) -> None:
    start_holding(project, environment.nigari()).kill()
    project.apply()
    project.tofu("plan", "-detailed-exitcode", *QUIET)


@pytest.mark.parametrize("backend", ["http", "s3-lockfile", "s3-dynamodb"], indirect=True)
def test_force_unlock_releases_the_lock_of_a_killed_tofu(project: Project, backend: str) -> None:
    start_holding(project, environment.tofu()).kill()
    lock_id = re.search(r"\bID: ([0-9a-f-]{36})", project.plan(code=1).text)[1]
    if backend != "http":
        assert lock_id in project.nigari("force-unlock", "-force", "other", code=1).text
    project.nigari("force-unlock", lock_id, stdin="no\n", code=1)
    project.nigari("force-unlock", lock_id, stdin="yes\n")
    project.plan()


@pytest.mark.parametrize("backend", ["s3-dynamodb"], indirect=True)
def test_tofu_can_force_unlock_nigari_s_item(project: Project, backend: str) -> None:
    start_holding(project, environment.nigari()).kill()
    lock_id = re.search(r"\bID: ([0-9a-f-]{36})", project.tofu("plan", *QUIET, code=1).text)[1]
    project.tofu("force-unlock", "-force", lock_id)
    project.tofu("plan", *QUIET)


def test_a_tofu_that_waits_for_a_local_state_never_works_on_a_stale_file(project: Project) -> None:
    project.write("main.tf", CONFIGURATION)
    project.apply()
    holder = start_holding(project, environment.nigari())
    waiter = project.start(*APPLY, "-var=size=2", "-lock-timeout=5m", tool=environment.tofu())
    waiter.wait_for_log("Acquiring state lock")
    finish(project, holder)
    assert waiter.wait() == 1
    assert "Creating" not in prose(waiter.log())
    assert sorted(instances(project.state())) == ["terraform_data.item[0]", "terraform_data.slow[0]"]


def test_partial_configuration_is_shared_with_tofu(project: Project, moto: Moto) -> None:
    arguments = moto.arguments(
        state_tags={"team": 'é "a"\n'}, max_retries=2, allowed_account_ids=["123456789012", "1"]
    )
    use_backend(
        project, "s3", {name: value for name, value in arguments.items() if name not in ("key", "bucket")}
    )
    project.write("partial.hcl", 'bucket = "states"\r\n')
    assert '"key" is required' in project.init("-backend-config=partial.hcl", code=1).text
    flags = ("-backend-config=partial.hcl", "-backend-config=key=a")
    project.init(*flags)
    ours = json.loads(project.read(".terraform/terraform.tfstate"))["backend"]
    project.tofu("init", "-reconfigure", *QUIET, *flags)
    assert json.loads(project.read(".terraform/terraform.tfstate"))["backend"] == ours
    project.init()
    project.plan()


def test_states_migrate_there_and_back(project: Project, moto: Moto) -> None:
    project.write("main.tf", CONFIGURATION)
    project.apply()
    project.nigari("workspace", "new", "blue")
    project.apply("-var=size=2")
    before = pull(project)

    use_backend(project, "s3", moto.arguments())
    assert "nigari init" in project.plan(code=1).text
    assert "-force-copy" in project.init(code=1).text
    project.init("-force-copy")
    assert not (project.folder / "terraform.tfstate").exists()
    assert project.tofu("state", "pull").json() == before

    (project.folder / "backend.tf.json").unlink()
    assert "-migrate-state" in project.init(code=1).text
    project.nigari("init", "-migrate-state", stdin="yes\nyes\n")
    assert pull(project) == before
    assert list(instances(project.state())) == ["terraform_data.item[0]"]


@pytest.mark.parametrize(
    ("kind", "arguments", "named"),
    [
        ("gcs", {"bucket": "b"}, '"gcs"'),
        ("local", {"paht": "x"}, '"paht"'),
        ("http", {"address": "ftp://127.0.0.1/x"}, '"address"'),
        (
            "s3",
            {"bucket": "b", "key": "k", "assume_role": {"source_identity": "x"}},
            "assume_role.source_identity",
        ),
        ("pg", {"conn_str": "host=127.0.0.1 port=1 krbsrvname=x"}, "krbsrvname"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(project: Project, kind: str, arguments, named: str) -> None:
    use_backend(project, kind, arguments)
    assert named in project.init(code=1).text
    project.apply(code=1)
    assert project.state() == {}


def test_s3_calls_are_signed_with_a_profile_s_keys(project: Project, processes: Processes) -> None:
    moto = Moto(processes, checks_signatures=True)
    use_backend(
        project,
        "s3",
        moto.arguments(
            profile="team", shared_credentials_files=["keys"], use_lockfile=True, dynamodb_table="locks"
        ),
    )
    keys = f"[team]\naws_access_key_id = {moto.keys['AccessKeyId']}\naws_secret_access_key = "
    project.write("keys", keys + "wrong")
    assert "SignatureDoesNotMatch" in project.init(code=1).text
    project.write("keys", keys + moto.keys["SecretAccessKey"])
    project.init()
    project.apply()
    assert project.outputs() == {"size": 1}


def test_s3_assumes_a_role_and_encrypts(project: Project, moto: Moto) -> None:
    role = {"role_arn": "arn:aws:iam::111122223333:role/states", "duration": "1h", "tags": {"a": "b"}}
    settings = {
        "encrypt": True,
        "kms_key_id": "alias/states",
        "key": "a b+é/c",
    }
    use_backend(project, "s3", moto.arguments(allowed_account_ids=["111122223333"], **settings))
    assert "123456789012" in project.init(code=1).text
    use_backend(
        project, "s3", moto.arguments(allowed_account_ids=["111122223333"], assume_role=role, **settings)
    )
    project.init()
    project.apply()
    where = {"Bucket": "states", "Key": "a b+é/c"}
    assert moto.client("s3").head_object(**where)["ServerSideEncryption"] == "aws:kms"


def test_s3_tags_the_state(project: Project, moto: Moto) -> None:
    use_backend(project, "s3", moto.arguments(state_tags={"owner": "a b"}))
    project.init()
    project.apply()
    tagging = moto.client("s3").get_object_tagging(Bucket="states", Key="team/net.tfstate")
    assert tagging["TagSet"] == [{"Key": "owner", "Value": "a b"}]


def test_s3_refuses_a_state_that_its_digest_does_not_match(project: Project, moto: Moto) -> None:
    use_backend(project, "s3", moto.arguments(dynamodb_table="locks"))
    project.init()
    project.apply()
    changed = json.dumps(pull(project) | {"serial": 0})
    moto.client("s3").put_object(Bucket="states", Key="team/net.tfstate", Body=changed)
    assert "digest" in project.plan(code=1).text


@pytest.mark.parametrize("backend", ["local", "s3-lockfile", "pg"], indirect=True)
def test_a_state_that_moved_on_is_not_overwritten(project: Project, backend: str) -> None:
    project.apply()
    foreign = pull(project) | {"lineage": "foreign"}
    holder = start_holding(project, environment.nigari())
    project.write("foreign.tfstate", json.dumps(foreign))
    project.tofu("state", "push", "-force", "-lock=false", "foreign.tfstate")
    project.write("go", "")
    assert holder.wait() == 1
    assert project.tofu("state", "pull").json()["lineage"] == "foreign"
    assert "terraform_data.slow[0]" in instances(json.loads(project.read("errored.tfstate")))


def test_pg_verifies_the_server_as_sslmode_says(project: Project, postgres: Postgres) -> None:
    def init(host: str, query: str, code: int) -> None:
        use_backend(project, "pg", {"conn_str": f"{postgres.conn_str(host)}?{query}"})
        result = project.init("-reconfigure", code=code)
        assert code == 0 or "certificate" in result.text

    root = f"sslrootcert={postgres.certificate}"
    init("localhost", "sslmode=verify-ca", 1)
    init("127.0.0.1", f"sslmode=verify-ca&{root}", 0)
    init("127.0.0.1", f"sslmode=verify-full&{root}", 1)
    init("localhost", f"sslmode=verify-full&{root}", 0)


@pytest.mark.parametrize("backend", ["pg"], indirect=True)
def test_pg_takes_its_lock_again_after_losing_the_connection(
    project: Project, postgres: Postgres, backend: str
) -> None:
    holder = start_holding(project, environment.nigari())
    sessions = "FROM pg_stat_activity WHERE application_name LIKE 'nigari %'"
    assert postgres.query(f"SELECT pg_terminate_backend(pid, 60000) {sessions}") == "t\n"
    finish(project, holder)
    project.tofu("plan", "-detailed-exitcode", "-var=hold=1", *QUIET)


@pytest.mark.parametrize("backend", ["s3-dynamodb", "pg"], indirect=True)
def test_a_cluster_reaches_the_backend_with_the_client_s_credentials(
    project: Project, backend: str, start_cluster: Callable[..., Cluster]
) -> None:
    start_cluster(workers=1)
    project.env["NIGARI_PASS_ENV"] = "AWS_*,PGPASSWORD"
    project.apply("-var=size=2")
    assert project.tofu("output", "-raw", "size").stdout == "2"
    project.tofu("plan", "-detailed-exitcode", "-var=size=2", *QUIET)


def test_a_coordinator_reads_no_credential_file_for_a_client(
    project: Project, moto: Moto, start_cluster: Callable[..., Cluster]
) -> None:
    token = project.write("token", "made-up")
    identity = {"role_arn": "arn:aws:iam::111122223333:role/states", "web_identity_token_file": str(token)}
    arguments = moto.arguments(region="us-east-1", assume_role_with_web_identity=identity)
    use_backend(project, "s3", arguments)
    project.init()
    project.apply()
    start_cluster(workers=1)
    assert 'web_identity_token_file" names a file' in project.plan(code=1).text

    (project.folder / "backend.tf.json").unlink()
    remote = {"backend": "s3", "config": arguments}
    project.write("remote.tf.json", json.dumps({"data": {"terraform_remote_state": {"other": remote}}}))
    project.init("-reconfigure")
    assert 'web_identity_token_file" names a file' in project.plan(code=1).text
    project.nigari("plan", *QUIET, env={"NIGARI_COORDINATOR": ""})
