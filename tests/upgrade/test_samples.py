"""Each stored format of each release opens whole."""

import tarfile

import pytest

from conformance.normal_form import normal_checks
from harness.cluster import Cluster
from harness.processes import Processes
from harness.project import Project
from harness.state import instances, objects
from harness.trial import HOSTS
from harness.valkey import Valkey
from harness.waiting import wait_until
from upgrade.record import SAMPLES, TOKEN


@pytest.fixture(params=sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def unpack(request, tmp_path):
    processes = Processes(tmp_path / "processes")

    def unpack(sample):
        project = Project(tmp_path / "project", processes)
        with tarfile.open(request.param / f"{sample}.tar.gz") as archive:
            archive.extractall(project.folder, filter="data")
        return project

    yield unpack
    processes.close()


def test_a_saved_plan_applies_with_its_outputs_and_checks(unpack):
    project = unpack("saved_plan")
    project.env["GATE"] = "."
    before = instances(project.state())["terraform_data.first"]["id"]
    assert "2 added, 1 changed, 2 destroyed" in project.nigari("apply", "saved").text
    assert instances(project.state())["terraform_data.first"]["id"] != before
    assert project.outputs() == {"agrees": True}
    assert normal_checks(project.state()) == {"check.other": ["pass"]}


def test_a_timeline_is_shown(unpack):
    assert "terraform_data.second" in unpack("saved_plan").nigari("runs", "show", "-json").text


def test_a_journal_is_recovered(unpack):
    project = unpack("journal")
    assert "Recovered run" in project.plan().text
    statuses = {address: entry.get("status") for address, _, entry in objects(project.state())}
    assert statuses == {"terraform_data.first": None, "terraform_data.second": "tainted"}


def test_doubts_are_listed(unpack):
    listed = unpack("doubts").nigari("doubts", "-json").json()
    assert sorted(doubt["address"] for doubt in listed) == [f"restapi_object.host[{n}]" for n in range(HOSTS)]


def test_a_clusters_run_goes_on_from_redis_and_the_outbox(unpack):
    project = unpack("cluster")
    valkey = Valkey(project.processes, "--dir", str(project.folder / "valkey"))
    # Without $GATE the provisioner would fail if it ran again.
    flags = [f"-data-dir={project.folder / 'worker'}"]
    cluster = Cluster(
        project.processes, valkey.url, workers=1, worker_flags=flags, env={"NIGARI_TOKEN": TOKEN}
    )
    project.env |= cluster.client_env | {"NIGARI_TOKEN": TOKEN}

    def status():
        (run,) = project.nigari("runs", "list", "-json").json()
        print(run)
        return run["status"]

    wait_until(lambda: status() != "applying", "the run to end")
    assert status() == "succeeded"
