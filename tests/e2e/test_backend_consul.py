"""What is particular to the consul backend: chunks, tokens and sessions."""

import re

import pytest

from harness import environment
from harness.holding import finish, start_holding, use_backend
from harness.project import QUIET
from harness.services.consul import TOKEN, Consul
from harness.waiting import wait_until


@pytest.fixture
def consul(project, processes):
    server = Consul(processes)
    project.env |= server.env
    use_backend(project, "consul", server.arguments())
    return server


def test_the_tools_share_a_state_in_chunks(project, consul):
    project.write("large.tf", 'output "large" { value = format("%${var.size * 600000}s", "x") }')
    project.init()
    project.nigari("apply", "-auto-approve", "-json")
    assert len(project.tofu("output", "-raw", "large").stdout) == 600000
    project.tofu("apply", "-auto-approve", "-json", "-var=size=2")
    assert len(project.outputs()["large"]) == 1200000
    assert len(consul.stored()) == 4

    use_backend(project, "consul", consul.arguments() | {"gzip": True})
    project.init("-reconfigure")
    project.nigari("apply", "-auto-approve", "-json")
    assert consul.stored() == ["team/net"]
    assert len(project.tofu("output", "-raw", "large").stdout) == 600000


def test_a_denied_token_is_no_empty_state(project, consul):
    project.init()
    project.apply()
    project.env["CONSUL_HTTP_TOKEN"] = "wrong"
    assert "403" in project.nigari("output", code=1).text
    project.env["CONSUL_HTTP_TOKEN_FILE"] = str(project.write("token", f"{TOKEN}\n"))
    assert project.outputs() == {"size": 1}


def test_a_live_run_takes_a_lost_lock_again(project, consul):
    project.init()
    holder = start_holding(project, environment.nigari())
    session = re.search(r"consul session: (\S+)", project.tofu("plan", *QUIET, code=1).text)[1]
    project.tofu("force-unlock", "-force", session)
    wait_until(lambda: "team/net/.lockinfo" in consul.stored(), "the lock to be taken again")
    assert "state lock" in project.tofu("plan", *QUIET, code=1).text
    finish(project, holder)
    assert consul.stored() == ["team/net"]
