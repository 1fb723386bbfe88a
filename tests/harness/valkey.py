"""A real Valkey server that writes every command to disk before it answers."""

from harness.environment import clean_environment, program
from harness.ports import free_port
from harness.processes import Processes, run

DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--save", "")


class Valkey:
    def __init__(self, processes: Processes, *options: str) -> None:
        """`options` come after the defaults, and so override them."""
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        command = [
            str(program("valkey-server")),
            "--bind",
            "127.0.0.1",
            "--port",
            str(self.port),
            *DURABLE,
            *options,
        ]
        self.process = processes.start("valkey", command)
        self._wait_until_ready()

    def call(self, *command: str) -> str:
        cli = [str(program("valkey-cli")), "-h", "127.0.0.1", "-p", str(self.port), *command]
        return run(cli, self.process.folder, clean_environment()).stdout.strip()

    def restart(self) -> None:
        """Starts it again on the data that it had."""
        self.process.restart()
        self._wait_until_ready()

    def stored_bytes(self) -> bytes:
        """Everything that was ever written to it, from its append-only files."""
        return b"".join(path.read_bytes() for path in sorted(self.process.folder.rglob("*.aof")))

    def _wait_until_ready(self) -> None:
        self.process.wait_for(lambda: self.call("PING") == "PONG", "Valkey's first answer")
