"""A Valkey primary with one replica, and a Sentinel that promotes the replica when the primary dies."""

from harness.environment import clean_environment, program
from harness.ports import free_port
from harness.processes import Processes, run
from harness.valkey import Valkey
from harness.waiting import wait_until

SERVICE = "nigari"


class Sentinel:
    def __init__(self, processes: Processes) -> None:
        self.primary = Valkey(processes, "--repl-diskless-sync-delay", "0")
        self.replica = Valkey(processes, "--replicaof", "127.0.0.1", str(self.primary.port))
        wait_until(
            lambda: "state=online" in self.primary.call("INFO", "replication"), "the replica's first copy"
        )
        self.port = free_port()
        # The first address leads nowhere, as when a Sentinel is down.
        self.url = f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{self.port}/{SERVICE}"
        settings = processes.root / "sentinel.conf"
        settings.write_text(
            f"bind 127.0.0.1\nport {self.port}\n"
            f"sentinel monitor {SERVICE} 127.0.0.1 {self.primary.port} 1\n"
            f"sentinel down-after-milliseconds {SERVICE} 2000\n"
            f"sentinel failover-timeout {SERVICE} 5000\n"
        )
        self.process = processes.start("sentinel", [program("valkey-server"), settings, "--sentinel"])
        self.process.wait_for(
            lambda: "master-link-status\nok" in self._call("replicas"), "Sentinel saw the replica"
        )

    def primary_port(self) -> int:
        return int(self._call("get-master-addr-by-name").split()[-1])

    def _call(self, command: str) -> str:
        cli = [
            str(program("valkey-cli")),
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "SENTINEL",
            command,
            SERVICE,
        ]
        return run(cli, self.process.folder, clean_environment()).stdout
