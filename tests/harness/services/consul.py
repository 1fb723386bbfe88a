"""A real Consul agent on loopback, which demands a token."""

import json

from harness import environment, web
from harness.ports import free_port
from harness.processes import Processes
from harness.waiting import wait_until

TOKEN = "made-up"


class Consul:
    def __init__(self, processes: Processes) -> None:
        ports = {name: free_port() for name in ("http", "server", "serf_lan")}
        self.address = f"127.0.0.1:{ports['http']}"
        self.env = {"CONSUL_HTTP_TOKEN": TOKEN}
        settings = {
            "ports": ports | dict.fromkeys(["dns", "grpc", "serf_wan"], -1),
            "disable_update_check": True,
            "connect": {"enabled": False},
            "primary_datacenter": "dc1",
            "acl": {"enabled": True, "default_policy": "deny", "tokens": {"master": TOKEN, "agent": TOKEN}},
        }
        flags = [
            f"-hcl={name} = {json.dumps(value, separators=(',', '='))}" for name, value in settings.items()
        ]
        processes.start("consul", [environment.program("consul"), "agent", "-dev", "-bind=127.0.0.1", *flags])
        # A session needs the node's health check.
        health = f"http://{self.address}/v1/health/state/passing"
        wait_until(
            lambda: web.answers(health, TOKEN)() and "serfHealth" in web.get(health, TOKEN)[1], "Consul"
        )

    def arguments(self) -> dict[str, object]:
        return {"address": self.address, "path": "team/net"}

    def stored(self) -> list[str]:
        return list(json.loads(web.get(f"http://{self.address}/v1/kv/?keys", TOKEN)[1]))
