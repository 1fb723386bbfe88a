"""The dashboard and the timeline's file, in a browser."""

import json
import re

import pytest

from harness.loopback import LoopbackServer, Reply
from harness.ports import free_port
from harness.trial import HOSTS, SLOTS
from harness.waiting import wait_until
from system.browser import Browser

MARKUP = "</script><img src=x onerror=document.title='run'><!--"
AWKWARD = f"""
    resource "terraform_data" "fine" {{ input = sensitive("hunter2") }}
    resource "terraform_data" "odd" {{
      for_each = toset(["{MARKUP}"])
      input    = terraform_data.fine.id
      provisioner "local-exec" {{ command = "echo ${{sensitive("hunter2")}}; exit 1" }}
    }}
"""
# How many pixels of the timeline have the colour of a tone.
PAINTED = """(tone => {
  const canvas = document.querySelector("canvas");
  const hex = getComputedStyle(canvas).getPropertyValue(`--${tone}`);
  const colour = [...hex.match(/\\w\\w/g).map(pair => parseInt(pair, 16)), 255];
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let pixels = 0;
  for (let at = 0; at < data.length; at += 4) pixels += colour.every((part, n) => data[at + n] === part);
  return pixels;
})"""

# What another site can try: a request that needs no permission, one that does, and the page in a frame.
ELSEWHERE = """async ([page, run, token]) => {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const request = { method: "POST", headers, body: '{"round": 0}', credentials: "include" };
  const send = action => ["no-cors", "cors"].map(mode => fetch(`${run}/${action}`, { ...request, mode }));
  const frame = Object.assign(document.createElement("iframe"), { src: page });
  const framed = new Promise(loaded => (frame.onload = loaded));
  document.body.append(frame);
  const ends = await Promise.allSettled([...send("approve"), ...send("cancel"), framed]);
  document.querySelector("h1").textContent = `Tried: ${ends.map(end => end.status).join(" ")}`;
}"""


@pytest.fixture
def browser(tmp_path):
    browser = Browser(tmp_path)
    yield browser
    browser.close()
    assert browser.errors == []


def painted(browser, tone):
    return browser.evaluate(f"{PAINTED}({json.dumps(tone)})")


def shown(browser, selector):
    return browser.evaluate(f"document.querySelector({json.dumps(selector)})?.checkVisibility()")


def sign_in(browser, token):
    browser.wait_for("h1", "Sign in")
    browser.type("#token", token)
    browser.click("form button")


@pytest.fixture
def site():
    return f"127.0.0.1:{free_port()}"


@pytest.fixture
def cluster(start_cluster, site):
    return start_cluster(
        coordinator_flags=[f"-http={site}", "-worker-grace=1s"],
        worker_flags=[f"-slots={SLOTS}"],
        env={"NIGARI_VIEWER_TOKEN": "views"},
    )


def test_a_run_is_followed_live(browser, cluster, site, trial, ledger):
    apply = trial.start()
    browser.open(f"http://{site}/#/workers")
    sign_in(browser, "guesses")
    browser.wait_for("#trouble", "viewer's token")
    sign_in(browser, "views")
    browser.wait_for("#locks", "terraform.tfstate")
    assert browser.text("#workers").count(f"{SLOTS} of {SLOTS}") == 3
    browser.screenshot("workers")

    browser.click("#locks a")
    browser.wait_for("main", f"{HOSTS} running")
    assert painted(browser, "running") > 0
    browser.wait_for("#critical-path", "create restapi_object.network")
    browser.wait_for("#limited-by", "dependencies")
    browser.screenshot("live")
    ledger.release()
    assert apply.wait() == 0
    browser.wait_for("h1", "succeeded")
    assert browser.text("#found") == f"{trial.size} steps"
    assert "create restapi_object.host" in browser.text("#critical-path")
    assert painted(browser, "running") == 0
    assert painted(browser, "critical") > 0
    browser.type("input", "HOST[3]")
    browser.wait_for("#found", f"1 of {trial.size} steps")

    browser.click("nav a")
    browser.wait_for("#runs", "succeeded")
    assert all(url.startswith((f"http://{site}/", "data:")) for url in browser.requests)
    assert any(re.search(r"seen=[1-9]", url) for url in browser.requests)


def test_doubts_are_listed(browser, cluster, site, trial, ledger):
    apply = trial.start()
    for worker in cluster.workers:
        worker.kill()
    cluster.add_worker()
    assert apply.wait() == 1
    browser.open(f"http://{site}/")
    sign_in(browser, "views")
    browser.wait_for("#runs", "failed")
    browser.click("#runs a")
    browser.wait_for("#doubts", "restapi_object.host[0]")
    browser.screenshot("doubts")


def test_an_approver_reads_a_plan_and_approves_it_and_cancels_another(browser, teams, project):
    project.write("main.tf", AWKWARD.replace("exit 1", "exit 0"))
    project.env |= {"NIGARI_COMMIT": "<b>0123</b>", "NIGARI_JOB_URL": "https://ci.example.test/7"}
    apply, run = teams.start_asking("apply")
    browser.open(f"{teams.site}/#/runs/{run}")
    sign_in(browser, teams.tokens["audit"])
    browser.wait_for("#plan", "Its values need")
    assert not shown(browser, "#approve")
    assert not shown(browser, "#cancel")

    browser.click("#sign-out")
    sign_in(browser, teams.tokens["web-lead"])
    browser.wait_for("#plan", "(sensitive value)")
    assert MARKUP in browser.text("#plan")
    assert "hunter2" not in browser.text("body")
    assert all(fact in browser.text("#facts") for fact in ("web-ci", "+2 ~0 -0", "<b>0123</b>"))
    assert browser.evaluate("document.querySelector('#facts a').href") == "https://ci.example.test/7"
    assert browser.evaluate("[document.title, document.querySelectorAll('img, b').length]") == ["nigari", 0]
    browser.screenshot("approval")
    browser.mouse("Pressed", "#approve", 5, 5)
    browser.mouse("Released", "#approve", 5, 5)
    assert apply.wait() == 0
    browser.wait_for("h1", "succeeded")

    destroy, run = teams.start_asking("destroy")
    browser.click("nav a")
    browser.wait_for("#found", "2 runs")
    browser.screenshot("runs")
    browser.type("#filter", "WEB-LEAD apply")
    browser.wait_for("#runs", "succeeded")
    assert "destroy" not in browser.text("#runs")
    browser.type("#filter", "destroy")
    browser.wait_for("#runs", "+0 ~0 -2")
    assert browser.text("#found") == "1 of 2 runs"
    browser.click("#runs a")
    wait_until(lambda: shown(browser, "#cancel"), "the button")
    browser.click("#cancel")
    assert destroy.wait() == 1
    browser.wait_for("#facts", "Cancelled byweb-lead")
    assert len(project.state()["resources"]) == 2


class OtherSite(LoopbackServer):
    def answer(self, request):
        return Reply(200, b"<!doctype html><h1>Elsewhere</h1>", {"Content-Type": "text/html"})


def test_a_page_of_another_site_cannot_press_the_buttons(browser, teams, project):
    project.write("main.tf", AWKWARD)
    _, run = teams.start_asking("apply")
    page, token = f"{teams.site}/#/runs/{run}", teams.tokens["web-lead"]
    browser.open(page)
    sign_in(browser, token)
    wait_until(lambda: shown(browser, "#approve"), "the button")
    with OtherSite() as other:
        browser.open(other.url)
        browser.wait_for("h1", "Elsewhere")
        asked = len(browser.requests)
        # Not even with the token, which it has no way to read.
        browser.evaluate(f"({ELSEWHERE})({json.dumps([page, f'{teams.site}/api/runs/{run}', token])})")
        browser.wait_for("h1", "Tried")
    assert browser.text("h1") == "Tried: fulfilled rejected fulfilled rejected fulfilled"
    assert not any("seen=" in url for url in browser.requests[asked:])
    frames = browser.call("Page.getFrameTree")["frameTree"]["childFrames"]
    assert [frame["frame"].get("unreachableUrl") for frame in frames] == [page]
    untouched = {"status": "awaiting-approval", "approver": None, "cancelled_by": None}
    assert teams.latest_run().items() >= untouched.items()


def test_the_file_of_a_run_without_a_cluster_shows_text_as_text(browser, project):
    project.write("main.tf", AWKWARD)
    project.apply(code=1)
    project.nigari("runs", "show", "-html=run.html")
    assert "hunter2" not in project.read("run.html")
    page = (project.folder / "run.html").as_uri()
    browser.open(page)
    browser.wait_for("#errors", MARKUP)
    assert MARKUP in browser.text("#steps")
    assert browser.evaluate("[document.title, document.images.length]") == ["nigari", 0]
    assert painted(browser, "failed") > 0
    assert [url for url in browser.requests if not url.startswith("data:")] == [page]
    browser.screenshot("errors")


def test_a_hundred_thousand_steps_make_a_small_document(browser, project):
    project.write("main.tf", 'resource "terraform_data" "a" {}')
    project.apply()
    project.nigari("runs", "show", "-html=run.html")
    page = project.read("run.html")
    held = re.search(r'type="application/json">(.*?)</script>', page)[1]
    steps = [
        [f"terraform_data.a[{n}]", "create", f"worker-{n % 20}", n * 1000, n * 1000 + 180_000, True]
        for n in range(100_000)
    ]
    large = project.write("large.html", "")
    large.write_text(page.replace(held, json.dumps(json.loads(held) | {"ended": steps})))
    browser.open(large.as_uri())
    browser.wait_for("#found", "100,000 steps")
    everything = painted(browser, "change")
    assert browser.evaluate("document.querySelectorAll('*').length") < 2000
    browser.screenshot("large")
    browser.mouse("Moved", "canvas", 600, 22)
    browser.wait_for(".pointed", "create terraform_data.a[4")
    browser.type("input", "[77777]")
    browser.wait_for("#found", "1 of 100,000 steps")
    assert "terraform_data.a[77777]" in browser.text("#steps")
    assert 0 < painted(browser, "change") < everything / 100
    # A drag over the first seconds leaves the one match out of sight.
    browser.mouse("Pressed", "canvas", 200, 22)
    browser.mouse("Released", "canvas", 220, 22)
    wait_until(lambda: painted(browser, "change") == 0, "the zoom")
