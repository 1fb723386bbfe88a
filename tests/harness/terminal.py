"""Runs nigari on a pseudo-terminal, as a person would."""

import os
import pty
import re
import select
import subprocess
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from harness import environment
from harness.project import Project
from harness.waiting import wait_until


class Terminal:
    def __init__(self, descriptor: int, process: subprocess.Popen[bytes]) -> None:
        self.descriptor, self.process, self.unread = descriptor, process, b""

    def type(self, keys: str) -> None:
        os.write(self.descriptor, keys.encode())

    def see(self, pattern: str) -> re.Match[str]:
        """Waits for the pattern in what was printed since the last match, without escape sequences."""

        def look() -> re.Match[str] | None:
            with suppress(OSError):
                while select.select([self.descriptor], [], [], 0)[0]:
                    self.unread += os.read(self.descriptor, 65536)
            plain = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", self.unread.decode(errors="replace"))
            return re.search(pattern, plain)

        found = wait_until(look, f"{pattern!r} on the terminal")
        self.unread = found.string[found.end() :].encode()
        return found


@contextmanager
def terminal(project: Project, *args: str) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (30, 120))
    process = subprocess.Popen(
        [environment.nigari(), *args],
        cwd=project.folder,
        env=project.env | {"TERM": "xterm"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    )
    os.close(theirs)
    try:
        yield Terminal(ours, process)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
