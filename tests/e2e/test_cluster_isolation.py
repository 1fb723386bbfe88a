"""One run cannot hurt another: by its memory, by not ending, or by what it leaves in Redis."""

import os
import re
import signal
import threading

import pytest

from harness.cluster import GREEDY, terms
from harness.loopback import Reply
from harness.processes import children
from harness.waiting import wait_until

ONE = 'resource "terraform_data" "a" {}'
ENDLESS = """
locals {
  n       = range(1000)
  sums    = [for a in local.n : sum([for b in local.n : length([for c in local.n : c if a + b == c])])]
}
resource "terraform_data" "a" { input = sum(local.sums) }
"""
SHARED = """
locals {
  n     = range(1000)
  page  = format("%1000000s", "x")
  ten   = join("", [for i in range(10) : local.page])
  grid  = [for i in local.n : local.n]
}
"""
AMPLIFIERS = [
    'formatlist("%1000000s", local.n)',
    "setproduct(local.n, local.n, range(3))",
    "flatten([for i in local.n : local.grid])",
    'split("", local.ten)',
    '"' + "${local.ten}" * 80 + '"',
    '"%{for i in local.n}${local.page}%{endfor}"',
    "jsonencode([for i in local.n : local.page])",
    'jsonencode(replace(local.ten, " ", "<"))',
    'regexall(" ", local.ten)',
    'replace(local.ten, " ", "' + "x" * 24 + '")',
    "[for a in [1] : " + "[for a in [[a, a]] : " * 40 + "a == a" + "]" * 41,
]


def peak_megabytes(process):
    with open(f"/proc/{process.pid}/status") as status:
        return int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) >> 10


def printing(command):
    return f'resource "terraform_data" "a" {{\n provisioner "local-exec" {{ command = "{command}" }}\n}}'


def latest(project):
    return project.nigari("runs", "show", "-json").json()


def wait_for_status(project, status):
    wait_until(lambda: latest(project)["status"] == status, f"a run that is {status}")


def cancel_for_good(project):
    for _ in range(3):
        project.nigari("runs", "cancel", latest(project)["id"])


def test_a_run_over_its_memory_budget_fails_alone(project, start_cluster):
    cluster = start_cluster(workers=1, coordinator_flags=["-run-memory=100MB"])
    project.write("main.tf", GREEDY)
    assert "-run-memory" in project.apply(code=1).text
    project.write("main.tf", ONE)
    assert "1 added" in project.apply().text
    assert len(terms(cluster.leader())) == 1


def test_a_run_is_refused_memory_before_it_takes_it(project, start_cluster):
    cluster = start_cluster(workers=1, coordinator_flags=["-run-memory=100MB"])
    blocks = [f'output "a" {{ value = try(length({each}), 0) }}' for each in AMPLIFIERS] + [
        'resource "terraform_data" "a" { count = 9000000 }',
        'resource "terraform_data" "a" {\n count = 1000\n input = local.page\n}',
        'output "a" { value = [for i in local.n : local.page] }',
    ]
    for block in blocks:
        project.write("main.tf", SHARED + block)
        assert "-run-memory" in project.plan(code=1).text, block
        assert peak_megabytes(cluster.leader()) < 400, block
    project.write("main.tf", ONE)
    assert "1 added" in project.apply().text


@pytest.mark.parametrize(
    ("step", "count", "words"),
    [
        ("slice(tolist([[LAST, LAST]]), 0, 0)", 40, "-run-memory"),
        ("false ? { a = LAST, b = LAST } : null", 40, "-run-memory"),
        ("false ? [LAST] : null", 200, "nested too deeply"),
    ],
)
def test_a_huge_type_on_an_empty_value_fails_its_run_alone(project, start_cluster, step, count, words):
    cluster = start_cluster(workers=1, coordinator_flags=["-run-memory=100MB"])
    steps = "".join(f"l{n + 1} = {step.replace('LAST', f'local.l{n}')}\n" for n in range(count))
    project.write("main.tf", f'locals {{\nl0 = 1\n{steps}}}\noutput "a" {{ value = local.l{count} }}')
    assert words in project.plan(code=1).text
    assert peak_megabytes(cluster.leader()) < 400
    project.write("main.tf", ONE)
    assert "1 added" in project.apply().text


def test_a_cluster_refuses_a_hash_that_it_could_not_cancel(project, start_cluster):
    start_cluster(workers=1)
    project.write("main.tf", 'resource "terraform_data" "a" { input = try(bcrypt("a", 28), "") }')
    assert "bcrypt costs too much" in project.apply(code=1).text


def test_a_cluster_counts_the_lines_that_it_leaves_out_of_a_flood(project, start_cluster):
    start_cluster(workers=1)
    project.write("main.tf", printing("seq -f %0500g 60000"))
    text = project.apply().stdout
    shown = [int(number) for number in re.findall(r"\(local-exec\): (\d+)\n", text)]
    left_out = sum(map(int, re.findall(r"\((\d+) lines left out\)", text)))
    assert left_out > 0
    assert len(shown) + left_out == 60000
    assert shown == sorted(shown)


def test_without_a_cluster_no_line_of_a_flood_is_lost(project):
    project.write("main.tf", printing("seq -f %0500g 60000"))
    shown = re.findall(r"\(local-exec\): (\d+)\n", project.apply().stdout)
    assert list(map(int, shown)) == list(range(1, 60001))


def test_one_cancel_ends_an_evaluation(project, start_cluster):
    start_cluster(workers=1)
    project.write("main.tf", ENDLESS)
    project.apply("-detach")
    wait_for_status(project, "planning")
    project.nigari("runs", "cancel", latest(project)["id"])
    wait_for_status(project, "cancelled")
    project.write("main.tf", ONE)
    assert "1 added" in project.apply().text


def test_a_run_that_two_leaders_die_with_is_failed(project, start_cluster):
    cluster = start_cluster(workers=1, coordinator_flags=["-lease=2s"])
    project.write("main.tf", ENDLESS)
    project.apply("-detach")
    wait_for_status(project, "planning")
    cluster.restart_coordinator(0)
    wait_until(lambda: latest(project)["takeovers"] == 1, "a takeover")
    cluster.restart_coordinator(0)
    assert (
        "keeps taking its coordinator down"
        in project.nigari("runs", "attach", latest(project)["id"], code=1).text
    )
    project.write("main.tf", ONE)
    assert "runs discard" in project.apply(code=1).text
    project.nigari("runs", "discard", "-force", latest(project)["id"])
    assert "1 added" in project.apply().text


@pytest.mark.parametrize("how", ["cancel", "force-unlock"])
def test_a_run_ends_though_its_provider_is_frozen(trial, project, start_cluster, each_backend, how):
    cluster = start_cluster(workers=1)
    trial.prepare()
    trial.ledger.hold(lambda _: True)
    apply = project.start_apply("-parallelism=1")
    apply.wait_for(lambda: trial.ledger.held == 1, "the first create")
    for plugin in children(cluster.workers[0].pid):
        os.kill(plugin, signal.SIGSTOP)
    if how == "cancel":
        cancel_for_good(project)
    else:
        apply.kill()
        project.nigari("force-unlock", "-force", latest(project)["lock_id"])
    wait_until(lambda: latest(project)["ended"], "the run's end")
    apply.wait()
    trial.expect_recovery(doubts=1)


@pytest.mark.parametrize("method", ["LOCK", "GET"])
def test_a_run_ends_though_its_backend_does_not_answer(project, start_cluster, state_server, method):
    start_cluster(workers=1)
    project.write("backend.tf.json", state_server.backend())
    project.write("main.tf", ONE)
    project.init()
    answer, held, released = state_server.answer, threading.Event(), threading.Event()

    def hang_once(request):
        reply = answer(request)
        if request.method == method and state_server.lock and not held.is_set():
            held.set()
            released.wait()
        return reply

    state_server.answer = hang_once
    apply = project.start_apply()
    apply.wait_for(held.is_set, "the backend's silence")
    cancel_for_good(project)
    assert apply.wait() != 0
    said = project.apply().text
    released.set()
    assert "Took over the state's lock" in said
    assert "1 added" in said


def test_a_cancelled_run_waits_for_one_write_and_keeps_its_journal(project, start_cluster, state_server):
    start_cluster(workers=1)
    project.write("backend.tf.json", state_server.backend())
    project.write("main.tf", ONE)
    project.init()
    answer, held, released = state_server.answer, [], threading.Event()

    def hang(request):
        if request.method != "POST" or b'"instances"' not in request.body:
            return answer(request)
        held.append(request)
        released.wait()
        return Reply(403)

    state_server.answer = hang
    apply = project.start_apply()
    apply.wait_for(lambda: held, "the last snapshot")
    cancel_for_good(project)
    apply.wait_for_log("Waiting for the backend")
    assert not latest(project)["ended"]
    released.set()
    assert apply.wait() == 1
    state_server.answer = answer
    said = project.plan("-detailed-exitcode").text
    assert "Took over the state's lock" in said
    assert "Recovered run" in said


def test_an_approval_expires_and_frees_the_state(project, start_cluster):
    start_cluster(workers=1, coordinator_flags=["-approval-timeout=1s"])
    project.write("main.tf", ONE)
    asking = project.start("apply", "-no-color")
    assert asking.wait() == 1
    assert "approval has expired" in asking.log()
    assert "1 added" in project.apply().text


def test_a_coordinator_waits_for_redis(project, start_cluster, valkey):
    cluster = start_cluster(workers=1, coordinator_flags=["-lease=2s"])
    valkey.process.kill()
    cluster.restart_coordinator(0)
    cluster.coordinators[0].wait_for_log("waiting")
    valkey.restart()
    project.write("main.tf", ONE)
    assert "1 added" in project.apply().text


def test_an_ended_run_keeps_little_but_its_timeline(project, start_cluster, valkey):
    start_cluster(workers=1)
    project.write(
        "main.tf", 'resource "terraform_data" "a" {\n count = 300\n input = format("%2000s", count.index)\n}'
    )
    assert "300 to add" in project.plan().text
    keys = valkey.call("KEYS", "*").split()
    assert 0 < sum(int(valkey.call("MEMORY", "USAGE", key, "SAMPLES", "0") or 0) for key in keys) < 100_000
    assert "left out" in project.nigari("runs", "attach", latest(project)["id"]).text
