"""Reads a scenario: files and steps in one text archive."""

import re
import shlex
from dataclasses import dataclass, field

COMMANDS = {"plan", "apply", "destroy", "run"}
DIRECTIVES = {
    *["edit", "rm", "crlf", "bom", "env", "apply-flags", "refuse", "api-put", "api-delete"],
    *["fails", "says", "hides", "order", "file", "stdout", "checks", "ignore"],
}


class Failure(AssertionError):
    """A scenario did not pass; the message says why."""


@dataclass
class Step:
    command: list[str]
    files: dict[str, str]
    directives: list[list[str]] = field(default_factory=list)

    def each(self, name: str) -> list[list[str]]:
        return [args for directive, *args in self.directives if directive == name]

    def words(self, name: str) -> list[str]:
        return [word for args in self.each(name) for word in args]

    def has(self, name: str) -> bool:
        return bool(self.each(name))


@dataclass
class Scenario:
    needs_api: bool
    steps: list[Step]


def parse(text: str) -> Scenario:
    preamble, *sections = re.split(r"^-- (.+) --\n", text, flags=re.M)
    purpose, *options = preamble.strip().splitlines() or [""]
    if not purpose or set(options) - {"needs api"}:
        raise Failure("a scenario starts with a one-line purpose, then at most `needs api`")
    steps: list[Step] = []
    files: dict[str, str] = {}
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if not title.startswith("$ "):
            files[title] = body
            continue
        lines = (shlex.split(line, comments=True) for line in body.splitlines())
        step = Step(shlex.split(title[2:]), files, [line for line in lines if line])
        unknown = ({step.command[0]} - COMMANDS) | ({d[0] for d in step.directives} - DIRECTIVES)
        if unknown:
            raise Failure(f"unknown command or directive: {', '.join(sorted(unknown))}")
        steps.append(step)
        files = {}
    if files or not steps:
        raise Failure("a scenario ends with a step")
    return Scenario(bool(options), steps)
