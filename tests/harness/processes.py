"""Runs commands to their end, and keeps background processes that end with the test."""

import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from harness.environment import Environment, clean_environment
from harness.waiting import PATIENCE_SECONDS, wait_until

Command = Sequence[str | Path]


def prose(text: str) -> str:
    """Undoes colours, frames and line wrapping."""
    return " ".join(re.sub(r"\x1b\[[0-9;]*m|[│╷╵]", "", text).split())


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def text(self) -> str:
        """Both streams as one line of plain words."""
        return prose(f"{self.stdout}\n{self.stderr}")

    def json(self) -> Any:
        return json.loads(self.stdout)


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, listing.read_text().split())
    return found


def signal_tree(pid: int, number: int) -> None:
    """Signals a process and its descendants, as the loss or freeze of their machine would."""
    below = children(pid)
    with suppress(ProcessLookupError):
        os.kill(pid, number)
    for child in below:
        signal_tree(child, number)


def run(
    command: Command, folder: Path, env: Environment, stdin: str = "", seconds: float = PATIENCE_SECONDS
) -> Result:
    # Files rather than pipes, so that a process left in the background cannot hold the test up.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        env = env | {"PWD": str(folder)}
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.PIPE,
            stdout=out,
            stderr=err,
            process_group=0,
        )
        hung = False
        try:
            process.communicate(stdin.encode(), seconds)
        except subprocess.TimeoutExpired:
            hung = True
        finally:
            if process.poll() is None:
                signal_tree(process.pid, signal.SIGKILL)
        code = process.wait()
        out.seek(0)
        err.seek(0)
        result = Result(code, out.read().decode(errors="replace"), err.read().decode(errors="replace"))
    if hung:
        raise AssertionError(f"`{shlex.join(map(str, command))}` did not end: {result.text[-2000:]}")
    return result


class Process:
    """A background process. Both of its streams go to one log, which a restart continues."""

    def __init__(self, command: Command, folder: Path, env: Environment, log: Path) -> None:
        self.command, self.folder, self.env, self.log_path = command, folder, env, log
        self.popen = self._spawn()

    def _spawn(self) -> subprocess.Popen[bytes]:
        with self.log_path.open("ab") as log:
            return subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.env | {"PWD": str(self.folder)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    @property
    def pid(self) -> int:
        return self.popen.pid

    @property
    def stdin(self) -> IO[bytes]:
        assert self.popen.stdin is not None
        return self.popen.stdin

    def running(self) -> bool:
        return self.popen.poll() is None

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def children(self) -> list[int]:
        return children(self.pid)

    def answer(self, line: str) -> None:
        """Types a line at a prompt."""
        self.stdin.write(f"{line}\n".encode())
        self.stdin.flush()

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def signal_tree(self, number: int) -> None:
        if self.running():
            signal_tree(self.pid, number)

    def kill(self) -> None:
        """Ends it and its descendants without warning."""
        self.signal_tree(signal.SIGKILL)
        self.popen.wait()
        with suppress(BrokenPipeError):
            self.stdin.close()

    def restart(self) -> None:
        """Starts it again in the same folder, killing it first if it runs."""
        self.kill()
        self.popen = self._spawn()

    def wait(self) -> int:
        wait_until(lambda: not self.running(), f"{self.log_path.stem} to end")
        return self.popen.returncode

    def wait_for(self, condition: Callable[[], object], what: str) -> None:
        """Waits for something that must happen before this process ends."""
        wait_until(lambda: not self.running() or condition(), what)
        assert condition(), f"{self.log_path.stem} ended before {what}: {self.log()[-2000:]}"

    def wait_for_log(self, text: str) -> None:
        self.wait_for(lambda: text in prose(self.log()), f"the words {text!r}")


class ForegroundProcess(Process):
    """One in the foreground of a terminal of its own, which is its input. Its output goes to the log."""

    def _spawn(self) -> subprocess.Popen[bytes]:
        keyboard, terminal = os.openpty()
        self.keyboard = os.fdopen(keyboard, "wb", buffering=0)
        with self.log_path.open("ab") as log, os.fdopen(terminal, "rb") as source:
            command = ["setsid", "--ctty", *self.command]
            env = self.env | {"PWD": str(self.folder)}
            return subprocess.Popen(command, cwd=self.folder, env=env, stdin=source, stdout=log, stderr=log)

    @property
    def stdin(self) -> IO[bytes]:
        return self.keyboard

    def ctrl_c(self) -> None:
        self.keyboard.write(b"\x03")


class Processes:
    """Owns background processes. Each gets a folder and a log under `root`, named for it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.started: list[Process] = []

    def start(
        self, name: str, command: Command, env: Environment | None = None, folder: Path | None = None
    ) -> Process:
        name = f"{len(self.started)}-{name}"
        folder = folder or self.root / name
        for needed in (self.root, folder):
            needed.mkdir(parents=True, exist_ok=True)
        self.started.append(Process(command, folder, env or clean_environment(), self.root / f"{name}.log"))
        return self.started[-1]

    def start_in_foreground(self, command: Command, env: Environment, folder: Path) -> ForegroundProcess:
        self.root.mkdir(parents=True, exist_ok=True)
        process = ForegroundProcess(command, folder, env, self.root / f"{len(self.started)}-foreground.log")
        self.started.append(process)
        return process

    def close(self) -> None:
        """Kills them all, and prints the end of each log, which pytest shows if the test failed."""
        for process in reversed(self.started):
            process.kill()
        for process in self.started:
            print(f"--- {process.log_path}\n{process.log()[-3000:]}")
