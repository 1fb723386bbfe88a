"""Named tokens, who did what to a run, the dashboard's API, and certificates that change."""

import shutil
import ssl

from harness import environment, web
from harness.ports import free_port
from harness.waiting import wait_until

SECRETIVE = """
    resource "terraform_data" "a" {
      input            = sensitive("hunter2")
      triggers_replace = "in-plain-sight"
    }
"""


def test_a_token_keeps_to_its_pools(teams, project):
    project.write("main.tf", SECRETIVE)
    assert 'not for the pool "data"' in project.plan("-pool=data", code=1).text
    assert "one of: web" in project.plan(code=1).text
    apply, run = teams.start_asking("apply")

    other = teams.env("data-ci")
    for listing in (("runs", "list"), ("workers",)):
        assert project.nigari(*listing, "-json", env=other).json() == []
    for action in ("show", "attach", "cancel"):
        assert "no run" in project.nigari("runs", action, run, env=other, code=1).text
    assert teams.get("data-ci", "cluster")["runs"] == []
    assert teams.get("data-ci", f"runs/{run}") == teams.get("data-ci", f"runs/{run}/plan") == 404
    assert web.post(f"{teams.site}/api/runs/{run}/approve", teams.tokens["data-ci"], {"round": 0})[0] == 404

    stray = teams.cluster.add_worker("-pool=data")
    assert stray.wait() == 1
    assert 'not for the pool "data"' in stray.log()
    apply.answer("yes")
    assert apply.wait() == 0
    assert not any(token in teams.file.read_text() + teams.cluster.logs() for token in teams.tokens.values())


def test_tokens_come_and_go_without_a_restart(teams, project):
    project.write("main.tf", SECRETIVE)
    apply, run = teams.start_asking("apply")
    teams.add("successor", "submitter", "web")
    teams.revoke("web-ci")
    teams.revoke("web-workers")
    assert teams.worker.wait() == apply.wait() == 1
    assert "revoked" in teams.worker.log()
    assert "revoked" in project.nigari("workers", code=1).text
    assert teams.get("successor", f"runs/{run}")["run"]["status"] == "awaiting-approval"

    teams.file.write_text(teams.file.read_text() + "[broken\n")
    wait_until(lambda: web.metrics(teams.site)['nigari_reload_failing{file="tokens"}'], "the fault to show")
    assert "tokens.toml, line" in teams.cluster.logs()
    project.nigari("runs", "cancel", run, env=teams.env("successor"))


def test_a_run_records_who_submitted_and_who_approved_through_a_takeover(teams, project):
    project.write("main.tf", SECRETIVE)
    project.env |= {"NIGARI_COMMIT": "0123abcd", "NIGARI_JOB_URL": "https://ci.example.test/7"}
    apply, run = teams.start_asking("apply")
    teams.cluster.restart_coordinator(0)
    wait_until(web.answers(f"{teams.site}/leader"), "a leader")

    def approve(name, body, headers=None):
        return web.post(f"{teams.site}/api/runs/{run}/approve", teams.tokens.get(name), body, headers)[0]

    plan = wait_until(lambda: teams.get("web-lead", f"runs/{run}/plan"), "the plan")
    assert "in-plain-sight" in plan["text"]
    assert "hunter2" not in plan["text"]
    outline = teams.get("audit", f"runs/{run}/plan")["text"]
    assert outline.strip() == "# terraform_data.a will be created"
    this = {"round": plan["round"]}
    assert (approve("nobody", this), approve("audit", this)) == (401, 403)
    assert approve("web-lead", this, {"Sec-Fetch-Site": "cross-site"}) == 403
    assert approve("web-lead", {"round": plan["round"] + 1}) == 409
    assert approve("web-lead", this) == 204
    assert apply.wait() == 0
    assert approve("web-lead", this) == 409

    facts = {"submitter": "web-ci", "approver": "web-lead", "commit": "0123abcd", "kind": "apply"}
    ended = teams.latest_run()
    assert ended.items() >= facts.items()
    assert ended["planned"]["add"] == ended["applied"]["add"] == 1
    assert "in-plain-sight" in teams.get("web-lead", f"runs/{run}/plan")["text"]
    shown = project.nigari("runs", "show", run).text
    assert "by web-lead" in shown
    assert "Job: https://ci.example.test/7" in shown

    project.destroy("-pool=web")
    assert teams.latest_run().items() >= {"kind": "destroy", "approver": "web-ci"}.items()


def test_an_approver_cancels_and_a_viewer_cannot(teams, project):
    project.write("main.tf", SECRETIVE)
    apply, run = teams.start_asking("apply")
    assert "approver's" in project.nigari("runs", "cancel", run, env=teams.env("audit"), code=1).text
    assert web.post(f"{teams.site}/api/runs/{run}/cancel", teams.tokens["audit"], {})[0] == 403
    project.nigari("runs", "cancel", run, env=teams.env("web-lead"))
    assert apply.wait() == 1
    assert teams.latest_run().items() >= {"cancelled_by": "web-lead", "approver": None}.items()
    assert "submitter's" in project.nigari("plan", "-pool=web", env=teams.env("web-lead"), code=1).text


def test_a_new_certificate_is_taken_up_without_a_restart(project, processes, valkey):
    old, new, live = (project.folder / name for name in ("old", "new", "live"))
    for folder in (old, new):
        project.nigari("cluster", "credentials", f"-out={folder}")
    shutil.copytree(old, live)
    both = project.write("both.pem", (old / "ca.pem").read_text() + (new / "ca.pem").read_text())
    listen, http, metrics = (f"127.0.0.1:{free_port()}" for _ in range(3))
    project.env |= {
        "NIGARI_TOKEN": "token",
        "NIGARI_COORDINATOR": f"https://{listen}",
        "NIGARI_CA": str(both),
    }
    flags = [f"-listen={listen}", f"-http={http}", f"-metrics={metrics}", f"-redis={valkey.url}"]
    flags += [f"-tls-cert={live}/cert.pem", f"-tls-key={live}/key.pem"]
    for role, more in (("coordinator", flags), ("worker", [])):
        processes.start(role, [environment.nigari(), role, "-data-dir=.", *more], project.env)

    def shows(folder):
        return web.answers(
            f"https://{http}/leader", trust=ssl.create_default_context(cafile=folder / "ca.pem")
        )

    def failing():
        return web.metrics(f"http://{metrics}")['nigari_reload_failing{file="certificate"}']

    wait_until(shows(old), "the old certificate")
    assert web.get(f"http://{metrics}/api/cluster", "token")[0] == 404
    shutil.copy(new / "cert.pem", live)
    wait_until(failing, "a certificate without its key to be refused")
    assert shows(old)()
    shutil.copy(new / "key.pem", live)
    wait_until(shows(new), "the new certificate")
    assert not failing()
    assert "certificate" in project.nigari("workers", env={"NIGARI_CA": str(old / "ca.pem")}, code=1).text
    project.write("work/main.tf", SECRETIVE)
    project.nigari("-chdir=work", "apply", "-auto-approve")
