"""Logs when each side effect of a step begins and ends, and slows down or refuses chosen ones."""

import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from conformance.scenario import Step

SLOW_SECONDS = 0.1


class Events:
    """The log shared by ./note and the mock, and the lists of events to slow down or refuse."""

    def __init__(self, folder: Path) -> None:
        self.log, self.slow, self.refused = (folder / n for n in ("events", "slow", "refused"))

    def script(self) -> str:
        log, slow, refused = (shlex.quote(str(p)) for p in (self.log, self.slow, self.refused))
        return (
            "#!/bin/sh\n"
            f'if grep -qxF "$*" {refused}; then set -- refused "$@"; status=1; fi\n'
            f'echo "begin $*" >>{log}\n'
            f'if grep -qxF "$*" {slow}; then sleep {SLOW_SECONDS}; fi\n'
            f'echo "end $*" >>{log}\n'
            'exit "${status:-0}"\n'
        )

    def reset(self, step: Step) -> None:
        self.log.write_text("")
        self.slow.write_text("".join(f"{e}\n" for chain in step.each("order") for e in chain[:-1]))
        self.refused.write_text("".join(f"{event}\n" for event in step.words("refuse")))

    @contextmanager
    def happen(self, event: str) -> Iterator[bool]:
        """Logs the event around the body, which is told whether the event is allowed."""
        allowed = event not in self.refused.read_text().splitlines()
        event = event if allowed else f"refused {event}"
        with self.log.open("a", buffering=1) as log:
            log.write(f"begin {event}\n")
            if event in self.slow.read_text().splitlines():
                time.sleep(SLOW_SECONDS)
            yield allowed
            log.write(f"end {event}\n")

    def seen(self) -> list[str]:
        lines = self.log.read_text().splitlines()
        return sorted(line.removeprefix("begin ") for line in lines if line.startswith("begin "))

    def disorders(self, chain: Sequence[str]) -> Iterator[str]:
        lines = self.log.read_text().splitlines()
        for first, second in pairwise(chain):
            if f"end {first}" not in lines or f"begin {second}" not in lines:
                yield f"expected the events '{first}' and '{second}', saw {self.seen()}"
            elif lines.index(f"end {first}") > lines.index(f"begin {second}"):
                yield f"'{second}' began before '{first}' ended"
