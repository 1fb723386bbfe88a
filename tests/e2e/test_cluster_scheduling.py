"""Where and when a cluster runs its calls: affinity, pools, limits, and workers that come late."""

import time

import pytest

from harness.ledger import CONFIGURATION
from harness.state import instances
from harness.trial import SLOTS, SPREAD
from harness.waiting import wait_until


@pytest.fixture
def cluster(start_cluster):
    return start_cluster(worker_flags=[f"-slots={SLOTS}"])


def test_one_process_makes_a_provider_instances_changes_unless_they_are_spread(project, cluster, lab):
    things = 'resource "lab_thing" "{}" {{\n count = 12\n name = count.index\n mood = "{}"\n}}'
    lab.configure(things.format("together", "calm"))
    project.apply()
    assert len({event["pid"] for event in lab.events("apply")}) == 1

    lab.forget()
    project.write("more.tf", things.format("apart", "hang"))
    apply = project.start_apply("-spread=lab")
    apply.wait_for(lambda: len({event["pid"] for event in lab.events("apply")}) == 3, "a process a worker")
    lab.release()
    assert apply.wait() == 0


@pytest.mark.parametrize(("aliases", "cap"), [(200, 8), (12, 1)])
def test_many_provider_instances_fit_under_a_cap(project, start_cluster, aliases, cap):
    cluster = start_cluster()
    blocks = (
        f'provider "random" {{ alias = "p{n}" }}\n'
        f'resource "random_id" "r{n}" {{\n provider = random.p{n}\n byte_length = 4\n}}\n'
        for n in range(aliases)
    )
    project.write("main.tf", "".join(blocks))
    project.init()
    apply, processes = project.start_apply(f"-max-providers={cap}"), set()

    def count_until_it_ends():
        processes.update(len(worker.children()) for worker in cluster.workers)
        return not apply.running()

    wait_until(count_until_it_ends, "the apply to end", seconds=600)
    assert apply.wait() == 0, apply.log()
    assert len(instances(project.state())) == aliases
    # The cap is soft: each of a worker's ten slots may keep a process busy, and as many may be stopping.
    assert max(processes) <= cap + 20


@pytest.mark.parametrize("flag", ["-limit=restapi_object=4", "-parallelism=4"])
def test_a_limit_holds_across_the_workers(trial, project, cluster, flag):
    trial.prepare()
    trial.ledger.latency = 0.05
    trial.ledger.hold()
    apply = project.start_apply(SPREAD, flag)
    apply.wait_for(lambda: trial.ledger.held >= 4, "four creates at once")
    trial.expect_finish(apply)
    assert trial.ledger.most_in_flight == 4


def test_a_rate_holds_across_the_workers(trial, project, cluster):
    trial.prepare()
    apply = project.start("apply", "-no-color", SPREAD, "-rate=restapi=4/s")
    apply.wait_for_log("to add")
    approved = time.monotonic()
    apply.answer("yes")
    trial.expect_finish(apply)
    # A slow machine only makes them later.
    arrivals = sorted(created.received - approved for created in trial.ledger.all())
    assert all(arrival >= index / 4 for index, arrival in enumerate(arrivals))


def test_a_rate_holds_across_the_runs_of_a_pool(project, new_project, ledger, cluster):
    projects = [project, new_project("other")]
    for each in projects:
        each.env = project.env
        each.write("main.tf", CONFIGURATION)
        each.init()
    applies = [each.start("apply", "-no-color", "-var=size=6", "-rate=restapi=4/s") for each in projects]
    for apply in applies:
        apply.wait_for_log("to add")
    approved = time.monotonic()
    for apply in applies:
        apply.answer("yes")
    assert [apply.wait() for apply in applies] == [0, 0]
    arrivals = sorted(created.received - approved for created in ledger.all())
    assert len(arrivals) == 12
    assert all(arrival >= index / 4 for index, arrival in enumerate(arrivals))


def test_a_run_says_which_pool_it_waits_for_and_uses_workers_as_they_join(trial, project, cluster):
    trial.prepare()
    trial.ledger.hold()
    apply = project.start_apply(SPREAD, "-pool=blue")
    apply.wait_for_log("nigari worker -pool=blue")
    for joined in (1, 2):
        cluster.add_worker("-pool=blue")
        wait_until(lambda: trial.ledger.held == joined * SLOTS, "its slots to fill")  # noqa: B023
    busy = {(worker["pool"], worker["busy"]) for worker in project.nigari("workers", "-json").json()}
    assert busy == {("default", 0), ("blue", SLOTS)}
    trial.expect_finish(apply)


def test_a_saved_plan_stays_in_its_pool(project, start_cluster):
    start_cluster(workers=1, worker_flags=["-pool=blue"])
    project.write("main.tf", 'resource "terraform_data" "a" {}')
    project.plan("-pool=blue", "-out=saved")
    assert "another pool" in project.apply("-pool=default", "saved", code=1).text
    assert "needs -coordinator" in project.apply("-coordinator=", "saved", code=1).text
    project.apply("saved")
    assert "stale" in project.apply("saved", code=1).text


def test_a_plan_gets_a_spare_slot_while_another_run_holds_all_the_others(trial, start_cluster, new_project):
    start_cluster(workers=1, worker_flags=[f"-slots={SLOTS}"])
    trial.prepare()
    trial.ledger.hold()
    slow = trial.project.start_apply()
    slow.wait_for(lambda: trial.ledger.held == SLOTS, "the worker was full")
    small = new_project("small")
    small.env = trial.project.env
    small.write("main.tf", 'resource "terraform_data" "a" { count = 3 }')
    assert "3 to add" in small.plan().text
    assert trial.ledger.held == SLOTS
    trial.expect_finish(slow)


def test_a_large_run_does_not_starve_one_on_another_state(project, ledger, start_cluster, new_project):
    start_cluster(workers=1, worker_flags=[f"-slots={SLOTS}"])
    small = new_project("small")
    small.env = project.env
    small.write("main.tf", 'resource "terraform_data" "a" {}')
    project.write("main.tf", CONFIGURATION)
    project.init()
    # More than the test's patience could ever cover.
    ledger.latency = 1
    large = project.start_apply("-var=size=260")
    large.wait_for(ledger.all, "the first create")
    small.apply()
    assert large.running()
