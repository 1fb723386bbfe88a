"""Probes, metrics, logs, traces, and the data behind the dashboard."""

import gzip
import json
import signal
import ssl

import pytest

from harness import environment, web
from harness.loopback import LoopbackServer, Reply
from harness.ports import free_port
from harness.trial import HOSTS, SLOTS
from harness.waiting import wait_until

TWO = """
    resource "terraform_data" "a" { input = sensitive("hunter2") }
    resource "terraform_data" "b" { input = terraform_data.a.id }
    output "secret" {
      value     = terraform_data.a.input
      sensitive = true
    }
"""


class Collector(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.requests, self.status = [], 200
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.url,
            "OTEL_EXPORTER_OTLP_HEADERS": "x-key=a%20b, x-team=c",
        }

    def answer(self, request):
        self.requests.append(request)
        return Reply(self.status, b"{}")

    def spans(self):
        """Each with its attributes, and its process's, as a dictionary."""
        groups = [
            group for request in list(self.requests) for group in json.loads(request.body)["resourceSpans"]
        ]
        return [
            span
            | {
                pair["key"]: pair["value"]["stringValue"]
                for pair in group["resource"]["attributes"] + span["attributes"]
            }
            for group in groups
            for span in group["scopeSpans"][0]["spans"]
        ]


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture
def watched(start_cluster):
    """Starts a cluster, and returns it with the URL of its coordinator's -http."""

    def start(*flags, **options):
        address = f"127.0.0.1:{free_port()}"
        return start_cluster(coordinator_flags=[f"-http={address}", *flags], **options), f"http://{address}"

    return start


@pytest.fixture
def start_coordinator(processes, project, valkey):
    def start(*flags, scheme="http"):
        address = f"127.0.0.1:{free_port()}"
        command = [
            "coordinator",
            "-data-dir=.",
            "-listen=127.0.0.1:0",
            f"-http={address}",
            f"-redis={valkey.url}",
        ]
        env = project.env | {"NIGARI_TOKEN": "token"}
        return processes.start(
            "coordinator", [environment.nigari(), *command, *flags], env
        ), f"{scheme}://{address}"

    return start


def test_metrics_follow_a_run(watched, trial, ledger):
    _, site = watched(workers=1, worker_flags=[f"-slots={SLOTS}"])
    trial.prepare()
    ledger.hold()
    apply = trial.project.start_apply()
    apply.wait_for(lambda: ledger.held == SLOTS, "the worker was full")
    busy = {"nigari_queue_depth": HOSTS - SLOTS, "nigari_busy_slots": SLOTS, "nigari_live_runs": 1}
    busy['nigari_pool_queue_depth{pool="default"}'] = HOSTS - SLOTS
    busy['nigari_pool_busy_slots{pool="default"}'] = SLOTS
    wait_until(lambda: web.metrics(site).items() >= busy.items(), "the queue to show")
    ledger.release()
    assert apply.wait() == 0
    after = web.metrics(site)
    assert after['nigari_operation_duration_seconds_count{kind="change",outcome="succeeded"}'] == trial.size
    assert after["nigari_journal_latency_seconds_count"] >= trial.size
    assert after['nigari_runs_total{status="succeeded"}'] == 1
    assert (after["nigari_leader"], after["nigari_workers"], after["nigari_doubts_total"]) == (1, 1, 0)


def test_doubts_are_counted(watched, trial, ledger):
    cluster, site = watched("-worker-grace=1s", worker_flags=[f"-slots={SLOTS}"])
    apply = trial.start()
    for worker in cluster.workers:
        worker.kill()
    cluster.add_worker()
    assert apply.wait() == 1
    assert web.metrics(site)["nigari_doubts_total"] == len(trial.doubts()) == HOSTS
    trial.project.plan(code=None)
    assert web.metrics(site)["nigari_doubts_total"] == HOSTS


def test_a_standby_is_ready_and_counts_its_failover(start_coordinator):
    first, leading = start_coordinator()
    wait_until(web.answers(f"{leading}/leader"), "leader to answer")
    _, standby = start_coordinator()
    wait_until(web.answers(f"{standby}/readyz"), "readyz to answer")
    assert web.get(f"{standby}/leader")[0] == web.get(f"{standby}/api/cluster", "token")[0] == 503
    assert web.metrics(standby)["nigari_leader"] == web.metrics(leading)["nigari_failovers_total"] == 0
    first.signal(signal.SIGTERM)
    wait_until(web.answers(f"{standby}/leader"), "leader to answer")
    assert web.metrics(standby)["nigari_failovers_total"] == 1


def test_a_coordinator_without_redis_is_alive_but_not_ready(start_coordinator, valkey):
    _, site = start_coordinator("-lease=2s")
    wait_until(web.answers(f"{site}/readyz"), "readyz to answer")
    valkey.process.kill()
    wait_until(lambda: web.get(f"{site}/readyz")[0] == 503, "it to notice")
    assert web.get(f"{site}/healthz")[0] == 200
    valkey.restart()
    wait_until(web.answers(f"{site}/readyz"), "it to be ready again")


def test_the_dashboard_is_not_served_beyond_loopback_without_tls(start_coordinator):
    coordinator, _ = start_coordinator("-http=0.0.0.0:0")
    assert coordinator.wait() == 1
    assert "needs TLS" in coordinator.log()


def test_generated_credentials_serve_https(project, start_coordinator):
    project.nigari("cluster", "credentials", "-out=made")
    made = project.folder / "made"
    assert made.stat().st_mode & 0o077 == 0
    assert "made" in project.nigari("cluster", "credentials", "-out=made", code=1).text
    _, site = start_coordinator(f"-tls-cert={made}/cert.pem", f"-tls-key={made}/key.pem", scheme="https")
    trust = ssl.create_default_context(cafile=made / "ca.pem")
    wait_until(web.answers(f"{site}/api/cluster", "token", trust), "api/cluster to answer")
    assert not web.answers(f"{site.replace('https', 'http')}/healthz")()


def test_a_viewer_gets_steps_in_parts_and_no_values(watched, project):
    env = {"NIGARI_VIEWER_TOKEN": "views", "NIGARI_LOG_FORMAT": "json"}
    cluster, site = watched(workers=1, env=env)
    project.write("main.tf", TWO)
    project.apply()
    assert [web.get(f"{site}/api/cluster", token)[0] for token in (None, "guesses", "views")] == [
        401,
        401,
        200,
    ]
    (run,) = json.loads(web.get(f"{site}/api/cluster", "views")[1])["runs"]
    url = f"{site}/api/runs/{run['id']}"
    assert web.get(url)[0] == 401
    assert web.get(f"{site}/api/runs/none", "views")[0] == 404
    assert web.get(f"{url}?seen=many", "views")[0] == 400
    parts = [json.loads(web.get(f"{url}?seen={seen}", "views")[1])["ended"] for seen in (0, 1, 9)]
    assert [[step[0] for step in part] for part in parts] == [
        ["terraform_data.a", "terraform_data.b"],
        ["terraform_data.b"],
        [],
    ]
    project.nigari("runs", "show", "-html=run.html")
    assert "create terraform_data.b" in project.read("run.html")
    assert "hunter2" not in web.get(url, "views")[1] + project.read("run.html") + cluster.logs()
    cluster.coordinators[0].kill()
    lines = [json.loads(line) for line in cluster.coordinators[0].log().splitlines()]
    assert any(line["fields"].get("run") == run["id"] for line in lines)


def test_the_latest_apply_is_kept_without_a_cluster(project):
    project.write("main.tf", TWO)
    assert "latest apply" in project.nigari("runs", "show", code=1).text
    project.apply()
    project.plan()
    run = project.nigari("runs", "show", "-json").json()
    assert (run["operation"], run["status"]) == ("apply", "succeeded")
    assert [step["address"] for step in run["steps"]] == ["terraform_data.a", "terraform_data.b"]
    project.nigari("runs", "show", "-html=run.html", run["id"])
    assert "create terraform_data.b" in project.read("run.html")
    kept = project.folder / ".terraform/nigari/last-apply"
    assert b"hunter2" not in kept.read_bytes()
    kept.write_bytes(b"\x02")
    assert "has format 2" in project.nigari("runs", "show", code=1).text


def test_a_run_is_one_trace_across_processes(collector, start_cluster, trial):
    cluster = start_cluster(worker_flags=[f"-slots={SLOTS}"], env=collector.env)
    apply = trial.start()
    trial.ledger.release()
    assert apply.wait() == 0
    (run,) = trial.project.nigari("runs", "list", "-json").json()

    def complete():
        spans = collector.spans()
        creates = {span["spanId"] for span in spans if span["name"] == "create"}
        executed = [span for span in spans if span["parentSpanId"] in creates]
        return len(executed) == trial.size and any(span["name"] == "run" for span in spans) and spans

    spans = wait_until(complete, "the run's spans")
    assert {span["traceId"] for span in spans} == {run["id"].rjust(32, "0")}
    assert {int(span["service.instance.id"]) for span in spans} == {
        process.pid for process in cluster.coordinators + cluster.workers
    }
    (root,) = [span for span in spans if not span["parentSpanId"]]
    assert all(span["parentSpanId"] == root["spanId"] for span in spans if span["name"] == "create")
    first = collector.requests[0]
    assert (first.path, first.headers["x-key"], first.headers["x-team"]) == ("/v1/traces", "a b", "c")


def test_a_command_sends_its_spans_before_it_ends_and_survives_a_refusal(collector, project):
    project.env |= collector.env
    project.write("main.tf", TWO)
    assert project.apply().stderr == ""
    assert [span["name"] for span in collector.spans() if span["name"] in ("run", "create")].count(
        "create"
    ) == 2
    assert "run" in [span["name"] for span in collector.spans()]
    assert not any(b"hunter2" in request.body for request in collector.requests)
    collector.status = 503
    assert "traces were not sent" in project.destroy().stderr


def test_spans_go_out_in_the_protocol_that_is_asked_for(collector, project):
    project.env |= collector.env | {"OTEL_RESOURCE_ATTRIBUTES": "team=web%20shop"}
    project.write("main.tf", TWO)
    project.env |= {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    assert project.apply().stderr == ""
    assert collector.requests[0].headers["content-type"] == "application/x-protobuf"
    assert b"web shop" in gzip.decompress(collector.requests[0].body)
    project.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "grpc"
    assert '"grpc" is not supported' in project.destroy().text


@pytest.mark.parametrize("where", ["one machine", "cluster"])
def test_a_command_joins_the_trace_of_its_caller(collector, project, request, where):
    trace, caller = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
    if where == "cluster":
        request.getfixturevalue("cluster")
    project.write("main.tf", TWO)
    project.env |= collector.env | {"TRACEPARENT": f"00-{trace}-{caller}-00"}
    project.plan()
    assert collector.spans() == []
    project.env["TRACEPARENT"] = f"00-{trace}-{caller}-01"
    project.apply()
    assert {span["traceId"] for span in collector.spans()} == {trace}
    (top,) = [span for span in collector.spans() if span["parentSpanId"] == caller]
    linked = [top["nigari.run"].rjust(32, "0")] if where == "cluster" else []
    assert [link["traceId"] for link in top["links"]] == linked
