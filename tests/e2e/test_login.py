"""`login` and `logout` keep tokens where OpenTofu does."""

import base64
import hashlib
import json

import pytest

from harness import web
from harness.holding import use_backend
from harness.services.stand_in import fields, reply
from harness.services.workspaces import TOKEN, Workspaces

CREDENTIALS = ".terraform.d/credentials.tfrc.json"


class Host(Workspaces):
    exchange = None

    def serve(self, request):
        if request.path != "/token":
            return super().serve(request)
        self.exchange = fields(request.body)
        return reply({"access_token": TOKEN, "token_type": "bearer"})


@pytest.fixture
def host(project, tmp_path):
    browser = project.write("browser", '#!/bin/sh\necho "$1" >"$HOME/visited"\n')
    browser.chmod(0o755)
    with Host(tmp_path / "host") as server:
        project.env |= server.env | {
            "HOME": str(project.folder),
            "BROWSER": str(browser),
        }
        for name in ("TF_TOKEN_cloud_test", "TF_CLI_CONFIG_FILE", "XDG_CONFIG_HOME"):
            project.env.pop(name, None)
        yield server


def test_a_pasted_token_is_checked_stored_and_forgotten(project, host):
    others = {"credentials": {"other.test": {"token": "kept"}}, "disable_checkpoint": True}
    path = project.write(CREDENTIALS, json.dumps(others))
    project.nigari("login", "cloud.test", stdin="no\n", code=1)
    project.nigari("login", "-input=false", "cloud.test", stdin=f"yes\n{TOKEN}\n", code=1)
    assert "invalid" in project.nigari("login", "cloud.test", stdin="yes\nwrong\n", code=1).text
    assert "not a host name" in project.nigari("login", "https://cloud.test", code=1).text
    assert json.loads(path.read_text()) == others

    said = project.nigari("login", "Cloud.Test:443", stdin=f"yes\n{TOKEN}\r\n").text
    assert "someone" in said
    assert TOKEN not in said
    assert path.stat().st_mode & 0o777 == 0o600
    use_backend(project, "cloud", host.arguments(name="app"))
    project.tofu("init")
    project.plan()

    project.nigari("logout", "cloud.test")
    assert json.loads(path.read_text()) == others
    assert "No credentials" in project.nigari("logout", "cloud.test").text


def test_oauth_takes_only_the_code_of_its_own_request(project, host):
    host.services = {
        "login.v1": {"client": "cli", "authz": "/authorize", "token": "/token", "scopes": ["a", "b"]}
    }
    login = project.start("login", "cloud.test")
    login.answer("yes")
    visited = project.folder / "visited"
    login.wait_for(lambda: visited.exists() and visited.read_text(), "the browser")
    asked = fields(visited.read_text().strip().removeprefix("https://cloud.test/authorize?"))
    back = asked["redirect_uri"].replace("localhost", "127.0.0.1")
    assert web.get(f"{back}?code=foreign&state=other")[0] == 400
    assert web.get(f"{back}?code=own&state={asked['state']}")[0] == 200
    assert login.wait() == 0

    digest = hashlib.sha256(host.exchange["code_verifier"].encode()).digest()
    assert base64.urlsafe_b64decode(asked["code_challenge"] + "=") == digest
    assert (host.exchange["code"], asked["client_id"], asked["scope"]) == ("own", "cli", "a b")
    assert json.loads(project.read(CREDENTIALS)) == {"credentials": {"cloud.test": {"token": TOKEN}}}


def test_a_helper_gets_the_token_and_a_written_block_is_left_alone(project, host):
    script = '#!/bin/sh\necho "$* $(cat)" >>"$HOME/calls"\n'
    project.write(".terraform.d/plugins/terraform-credentials-safe", script).chmod(0o755)
    project.write(".tofurc", 'credentials_helper "safe" { args = ["-x"] }\n')
    project.nigari("login", "cloud.test", stdin=f"yes\n{TOKEN}\n")
    project.nigari("logout", "cloud.test")
    assert project.read("calls") == f'-x store cloud.test {{"token":"{TOKEN}"}}\n-x forget cloud.test \n'
    assert not (project.folder / CREDENTIALS).exists()

    project.write(".tofurc", 'credentials "cloud.test" { token = "written" }\n')
    for command in ("login", "logout"):
        assert "remove the block" in project.nigari(command, "cloud.test", code=1).text
