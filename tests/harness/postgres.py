"""A PostgreSQL server on loopback, with TLS and a password."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from harness.environment import clean_environment, program
from harness.ports import free_port
from harness.processes import Processes, run

PASSWORD = "it's secret"
NOBODY = 65534


class Postgres:
    def __init__(self, processes: Processes) -> None:
        self.port = free_port()
        # Not under pytest's folder, which a server that must not run as root could not enter.
        self.folder = Path(tempfile.mkdtemp(prefix="nigari-postgres-"))
        self.certificate = self.folder / "server.crt"
        self._as_user: list[str | Path] = []
        (self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            os.chown(self.folder, NOBODY, NOBODY)
            self._as_user = [program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        self._prepare(
            "initdb", "--no-sync", "--username=tester", "--auth=scram-sha-256", "--pwfile=password", "data"
        )
        self._prepare(
            *("openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=localhost"),
            *("-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"),
            *("-keyout", "data/server.key", "-out", self.certificate.name),
        )
        settings = [
            f"port={self.port}",
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "fsync=off",
        ]
        settings += ["ssl=on", f"ssl_cert_file={self.certificate}"]
        command = [*self._as_user, program("postgres"), "-D", "data", *(f"--{each}" for each in settings)]
        self.process = processes.start("postgres", command, folder=self.folder)
        self.process.wait_for_log("ready to accept connections")

    def _prepare(self, name: str, *args: str) -> None:
        result = run([*self._as_user, program(name), *args], self.folder, clean_environment())
        assert result.code == 0, result.text

    def conn_str(self, host: str = "127.0.0.1") -> str:
        """Without the password, which goes into PGPASSWORD."""
        return f"postgres://tester@{host}:{self.port}/postgres"

    def query(self, sql: str) -> str:
        command = [str(program("psql")), "-Atc", sql, self.conn_str()]
        return subprocess.check_output(command, env=clean_environment() | {"PGPASSWORD": PASSWORD}, text=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # Asked to stop, since a killed server leaves its shared memory behind.
        self.process.signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)
