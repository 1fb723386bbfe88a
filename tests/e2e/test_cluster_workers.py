"""Workers that cannot work, and what a client says while it waits."""

import signal
from contextlib import suppress

from harness.waiting import wait_until

SPREAD = (
    'variable "round" {}\nresource "null_resource" "a" {\n count = 8\n triggers = { round = var.round }\n}'
)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("wb", buffering=0) as file:
        while file.write(bytes(1 << 20)):
            pass


def reasons(project):
    return [worker["unfit"] for worker in project.nigari("workers", "-json").json() if worker["unfit"]]


def test_a_worker_with_a_full_disk_takes_no_work_until_it_has_room(project, start_cluster, tmp_path):
    cluster = start_cluster(workers=1)
    (tmp_path / "data").mkdir()
    disk = cluster.add_worker_with_disk(tmp_path / "data", f"-data-dir={tmp_path}/data", size="64m")
    project.write("main.tf", SPREAD)
    project.init()
    fill(disk)
    project.apply("-var=round=1")
    assert "full disk" in wait_until(lambda: reasons(project), "the worker's reason")[0]
    assert "takes no work" in project.nigari("workers").text

    cluster.workers[0].signal(signal.SIGTERM)
    assert cluster.workers[0].wait() == 0
    apply = project.start_apply("-var=round=2")
    apply.wait_for_log("no space is left")
    (disk / "filler").unlink()
    assert apply.wait() == 0
    assert reasons(project) == []


def test_a_client_says_that_it_waits_for_a_worker_and_for_a_leader(project, start_cluster, tmp_path):
    cluster = start_cluster(workers=1, coordinators=2, coordinator_flags=["-lease=1m"])
    provisioner = f'provisioner "local-exec" {{ command = "touch {tmp_path}/began; sleep 600" }}'
    project.write("main.tf", f'resource "terraform_data" "a" {{\n{provisioner}\n}}')
    apply = project.start_apply()
    apply.wait_for((tmp_path / "began").exists, "the provisioner")
    cluster.workers[0].kill()
    apply.wait_for_log("which has lost its connection")
    cluster.leader().kill()
    for command in (project.start("workers"), apply):
        command.wait_for_log("Waiting for a coordinator to lead")


def test_a_client_says_that_the_coordinator_waits_for_redis(project, start_cluster, valkey):
    start_cluster(workers=0, coordinator_flags=["-lease=2s"])
    valkey.process.kill()

    def is_told():
        command = project.start("workers")
        command.wait_for(lambda: "Waiting" in command.log() or not command.running(), "an answer")
        command.kill()
        return "it waits for Redis" in command.log()

    wait_until(is_told, "the lease to run out")
