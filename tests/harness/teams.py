"""A cluster with a file of named tokens, and a dashboard."""

import json
import re
from pathlib import Path
from typing import Any

from harness import web
from harness.cluster import Cluster
from harness.ports import free_port
from harness.processes import Process
from harness.project import Project
from harness.waiting import wait_until

# Each token's role and pools.
GRANTS = {
    "web-ci": ("submitter", "web"),
    "web-lead": ("approver", "web"),
    "web-workers": ("worker", "web"),
    "data-ci": ("submitter", "data"),
    "audit": ("viewer", None),
}


class Teams:
    """One worker serves the pool `web`, and `project` has the token `web-ci`."""

    def __init__(self, project: Project, redis_url: str, file: Path) -> None:
        self.project, self.file, self.tokens = project, file, dict[str, str]()
        for name, (role, pools) in GRANTS.items():
            self.add(name, role, pools)
        address = f"127.0.0.1:{free_port()}"
        self.site = f"http://{address}"
        flags = [f"-http={address}", f"-tokens={file}", "-lease=2s"]
        self.cluster = Cluster(project.processes, redis_url, workers=0, coordinator_flags=flags)
        self.cluster.env = self.cluster.env | self.env("web-workers")
        self.worker = self.cluster.add_worker("-pool=web")
        project.env |= self.cluster.client_env | self.env("web-ci")
        wait_until(lambda: project.nigari("workers", "-json").json(), "the worker")

    def add(self, name: str, role: str, pools: str | None) -> None:
        flags = [f"-file={self.file}", f"-role={role}", *([f"-pools={pools}"] if pools else [])]
        self.tokens[name] = self.project.nigari("cluster", "token", *flags, name).stdout.strip()

    def revoke(self, name: str) -> None:
        self.file.write_text(re.sub(rf'\["{name}"\]\n(.+\n)+', "", self.file.read_text()))

    def env(self, name: str) -> dict[str, str]:
        return {"NIGARI_TOKEN": self.tokens[name]}

    def get(self, name: str, path: str) -> Any:
        """What the dashboard's API answers, or its status if it refuses."""
        status, body = web.get(f"{self.site}/api/{path}", self.tokens[name])
        return json.loads(body) if status == 200 else status

    def latest_run(self) -> Any:
        return self.project.nigari("runs", "list", "-json", env=self.env("audit")).json()[0]

    def start_asking(self, *args: str) -> tuple[Process, str]:
        """A command that waits for its approval, and the id of its run."""
        command = self.project.start(*args, "-no-color", "-pool=web")
        command.wait_for_log("Enter a value")
        return command, self.latest_run()["id"]
