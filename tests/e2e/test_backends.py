"""What is particular to one backend, and to `init`. test_backend_contract.py has what holds for all."""

import json
import re
import shlex
import time
from collections.abc import Callable, Iterator

import pytest

from harness import environment
from harness.cluster import Cluster
from harness.gateway import ForgetfulGateway
from harness.holding import APPLY, CONFIGURATION, finish, pull, start_holding, use_backend
from harness.moto import Moto
from harness.postgres import PASSWORD, Postgres
from harness.processes import Processes, prose
from harness.project import QUIET, Project
from harness.state import instances

USUAL_SNAPSHOT_SECONDS = 3


@pytest.fixture
def moto(processes: Processes) -> Moto:
    return Moto(processes)


@pytest.fixture
def postgres(processes: Processes, project: Project) -> Iterator[Postgres]:
    project.env["PGPASSWORD"] = PASSWORD
    with Postgres(processes) as server:
        yield server


def test_tofu_can_force_unlock_nigari_s_item(project: Project, moto: Moto) -> None:
    use_backend(project, "s3", moto.arguments(dynamodb_table="locks"))
    project.init()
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
    project.nigari("init", "-migrate-state", stdin="yes\n")
    assert pull(project) == before
    assert list(instances(project.state())) == ["terraform_data.item[0]"]


@pytest.mark.parametrize(
    ("kind", "arguments", "named"),
    [
        ("oss", {"bucket": "b"}, '"oss"'),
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


def test_pg_takes_its_lock_again_after_losing_the_connection(project: Project, postgres: Postgres) -> None:
    use_backend(project, "pg", {"conn_str": postgres.conn_str()})
    project.init()
    holder = start_holding(project, environment.nigari())
    sessions = "FROM pg_stat_activity WHERE application_name LIKE 'nigari %'"
    assert postgres.query(f"SELECT pg_terminate_backend(pid, 60000) {sessions}") == "t\n"
    finish(project, holder)
    project.tofu("plan", "-detailed-exitcode", "-var=hold=1", *QUIET)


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


def test_pg_ends_the_session_that_a_gateway_dropped_unnoticed(project: Project, postgres: Postgres) -> None:
    with ForgetfulGateway(postgres.port) as gateway:
        use_backend(
            project, "pg", {"conn_str": postgres.conn_str().replace(str(postgres.port), str(gateway.port))}
        )
        project.init()
        holder = start_holding(project, environment.nigari())
        gateway.forget()
        finish(project, holder)
        project.tofu("plan", "-detailed-exitcode", "-var=hold=1", *QUIET)


def test_pg_reads_the_password_file_and_passes_settings_on(project: Project, postgres: Postgres) -> None:
    use_backend(project, "pg", {"conn_str": f"{postgres.conn_str()}?default_transaction_read_only=on"})
    passwords = project.write(".pgpass", f"*:{postgres.port}:*:tester:{project.env.pop('PGPASSWORD')}\r\n")
    project.env["HOME"] = str(project.folder)
    passwords.chmod(0o644)
    assert "password" in project.init(code=1).text
    passwords.chmod(0o600)
    assert "read-only transaction" in project.init(code=1).text


def test_pg_s_first_apply_in_a_workspace_leaves_the_others_free(project: Project, postgres: Postgres) -> None:
    use_backend(project, "pg", {"conn_str": postgres.conn_str()})
    project.init()
    project.start("apply", "-no-color").wait_for_log("yes")
    assert "state lock" in project.tofu("plan", *QUIET, code=1).text
    project.tofu("plan", *QUIET, env={"TF_WORKSPACE": "other"})


def test_a_state_file_that_is_a_mount_point_is_written(project: Project) -> None:
    project.write("main.tf", CONFIGURATION)
    for name in ("on-host", "terraform.tfstate"):
        project.write(name, "")
    nigari = shlex.quote(str(environment.nigari()))
    script = f"mount --bind on-host terraform.tfstate && {nigari} plan && {nigari} apply -auto-approve"
    project.run(environment.program("unshare"), "--map-root-user", "--mount", "sh", "-c", script)
    assert list(instances(json.loads(project.read("on-host")))) == ["terraform_data.item[0]"]


@pytest.mark.parametrize("kind", ["local", "http"])
def test_a_saved_plan_is_applied_only_to_its_own_state(new_project, state_server, kind: str) -> None:
    def job(name: str, state: str) -> Project:
        project = new_project(name)
        http = {
            "address": state_server.url,
            "headers": {"X-Stage": state, "Job-Token": name},
            "username": name,
        }
        use_backend(project, kind, {"path": f"{state}.tfstate"} if kind == "local" else http)
        project.init()
        return project

    job("plan", "staging").plan("-out=../saved")
    assert "another backend" in job("wrong", "prod").nigari("apply", "../saved", code=1).text
    job("right", "staging").nigari("apply", "../saved")


def test_a_cluster_tells_states_behind_one_address_apart(project, new_project, state_server, start_cluster):
    start_cluster(workers=1)
    other = new_project("other")
    other.env = project.env
    for each in (project, other):
        use_backend(each, "http", {"address": state_server.url, "headers": {"X-Project": each.folder.name}})
        each.init()
    project.start("apply", "-no-color").wait_for_log("yes")
    project.plan(code=1)
    other.plan()


def test_flags_for_local_files_do_not_stop_a_run_on_another_backend(project: Project, state_server) -> None:
    use_backend(project, "http", {"address": state_server.url})
    project.init()
    assert "no effect" not in project.apply("-backup=-").text
    assert "no effect" in project.apply("-state-out=other", "-var=size=2").text
    assert project.nigari("output", "-state=other", "-json").json()["size"]["value"] == 2


@pytest.mark.parametrize("kind", ["cloud", "s3", "oss"])
def test_validating_needs_no_backend(project: Project, kind: str) -> None:
    use_backend(project, kind, {"hostname": "127.0.0.1:1"} if kind == "cloud" else {})
    project.init("-backend=false")
    project.nigari("validate")


def test_the_pause_between_snapshots_can_be_set(project: Project, state_server) -> None:
    use_backend(project, "http", {"address": state_server.url})
    project.init()
    project.env["TF_STATE_PERSIST_INTERVAL"] = "soon"
    assert "TF_STATE_PERSIST_INTERVAL" in project.apply(code=1).text
    project.env["TF_STATE_PERSIST_INTERVAL"] = "3600"
    holder = start_holding(project, environment.nigari())
    time.sleep(USUAL_SNAPSHOT_SECONDS + 1)
    assert not instances(json.loads(state_server.state))
    finish(project, holder)
    assert len(instances(json.loads(state_server.state))) == 2


def test_a_coordinator_opens_the_state_that_the_client_s_variables_name(project, postgres, start_cluster):
    start_cluster(workers=1)
    project.env |= {"PG_SCHEMA_NAME": "team", "NIGARI_PASS_ENV": "PGPASSWORD"}
    use_backend(project, "pg", {"conn_str": postgres.conn_str()})
    project.init()
    project.apply()
    assert "terraform_data" in postgres.query("SELECT data FROM team.states")
