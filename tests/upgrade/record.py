"""Has a released build write a sample of each stored format, for test_samples.py to open.

NIGARI_BIN=path/to/released/nigari tests/with-tools python -m upgrade.record COMMIT
"""

import json
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from harness.cluster import Cluster
from harness.ledger import Ledger
from harness.processes import Process, Processes
from harness.project import Project
from harness.trial import Trial
from harness.valkey import Valkey

SAMPLES = Path(__file__).with_name("samples")
TOKEN = "0123456789abcdef" * 4
# Long enough for a journal or an outbox to be on disk.
SYNC_SECONDS = 3

# `second` runs its provisioner only while $GATE is set, and until that file exists.
CONFIGURATION = """
    variable "release" { default = "one" }
    locals { note = "${terraform_data.first.id} ${uuid()}" }
    resource "terraform_data" "first" { triggers_replace = var.release }
    resource "terraform_data" "second" {
      input            = local.note
      triggers_replace = var.release
      provisioner "local-exec" {
        command = "test -n \\"$GATE\\" && echo waiting && until test -e \\"$GATE\\"; do sleep 0.1; done"
      }
    }
    resource "terraform_data" "third" { input = [local.note, terraform_data.second.id] }
    output "agrees" { value = terraform_data.third.output[0] == terraform_data.second.output }
"""
CHECK = """
    check "other" {
      data "terraform_remote_state" "other" {
        backend = "local"
        config  = { path = "other.json" }
      }
      assert {
        condition     = data.terraform_remote_state.other.outputs.fine && terraform_data.first.id != ""
        error_message = "It is not fine."
      }
    }
"""
OTHER = {"version": 4, "serial": 1, "lineage": "other", "outputs": {"fine": {"value": True, "type": "bool"}}}


def saved_plan(project: Project, gate: Path) -> dict[str, Path]:
    """With the state and the timeline of the apply before it."""
    gate.touch()
    project.write("check.tf", CHECK)
    project.write("other.json", json.dumps(OTHER))
    project.apply()
    project.plan("-var=release=two", "-out=saved")
    return {".": project.folder}


def reach_gate(project: Project) -> Process:
    apply = project.start_apply()
    apply.wait_for_log("): waiting")
    time.sleep(SYNC_SECONDS)
    return apply


def journal(project: Project, _: Path) -> dict[str, Path]:
    reach_gate(project).kill()
    return {".": project.folder}


def doubts(project: Project, _: Path) -> dict[str, Path]:
    with Ledger() as ledger:
        project.env["TF_VAR_api"] = ledger.url
        Trial(project, ledger).start().kill()
        ledger.release()
        project.plan()
    return {"terraform.tfstate": project.folder / "terraform.tfstate"}


def cluster(project: Project, gate: Path) -> dict[str, Path]:
    """A run's record, plan and journal in Redis, and a result that only its worker's outbox has."""
    valkey = Valkey(project.processes)
    members = Cluster(
        project.processes, valkey.url, workers=1, env={"NIGARI_TOKEN": TOKEN, "GATE": str(gate)}
    )
    project.env |= members.client_env | {"NIGARI_TOKEN": TOKEN}
    apply = reach_gate(project)
    members.coordinators[0].kill()
    apply.kill()
    gate.touch()
    time.sleep(SYNC_SECONDS)
    members.workers[0].kill()
    for key in valkey.call("KEYS", "*").splitlines():
        if "lease" not in key:
            valkey.call("PERSIST", key)
    valkey.process.kill()
    return {"valkey": valkey.process.folder, "worker": members.workers[0].folder}


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main() -> None:
    folder = SAMPLES / sys.argv[1]
    folder.mkdir(parents=True, exist_ok=True)
    for record in (saved_plan, journal, doubts, cluster):
        with tempfile.TemporaryDirectory() as scratch:
            processes, gate = Processes(Path(scratch) / "processes"), Path(scratch) / "gate"
            project = Project(Path(scratch) / "project", processes)
            project.env["GATE"] = str(gate)
            project.write("main.tf", CONFIGURATION)
            try:
                parts = record(project, gate)
            finally:
                processes.close()
            with tarfile.open(folder / f"{record.__name__}.tar.gz", "w:gz") as archive:
                for name, path in parts.items():
                    archive.add(path, name, filter=anonymous)


if __name__ == "__main__":
    main()
