"""nigari has every command and flag that OpenTofu's help names, and those that OpenTofu 1.12 adds."""

import re
from collections.abc import Iterator

from harness.project import Project

STREAMS = """
    apply, console, destroy, force-unlock, get, import, init, login, logout, output, plan, providers lock,
    providers mirror, refresh, show, state list, state mv, state push, state replace-provider, state rm,
    state show, taint, test, untaint, validate, workspace delete, workspace list, workspace new,
    workspace select, workspace show
"""
NEWER = {command.strip(): {"-json", "-json-into"} for command in STREAMS.split(",")}
NEWER["apply"] |= {"-suppress-forget-errors"}
NEWER["destroy"] |= {"-suppress-forget-errors"}
NEWER["console"] |= {"-lock", "-lock-timeout"}


def walk(project: Project, path: list[str]) -> Iterator[tuple[list[str], set[str]]]:
    """Each command at or below `path`, with its flags."""
    result = project.tofu(*path, "-help", code=None)
    text = result.stdout + result.stderr
    yield path, set(re.findall(r"(?m)^ {2,4}(-[a-z][a-z-]*)", text))
    for section in re.findall(r"(?mi)^[a-z ]*commands:\n((?: .*\n?)+)", text):
        for name in re.findall(r"(?m)^ {2,4}([a-z][a-z-]*)  ", section):
            yield from walk(project, [*path, name])


def has(project: Project, path: list[str], flag: str) -> bool:
    """A flag takes its value from the first word, or is a switch; either way, help follows if it is known."""
    return project.nigari(*path, f"{flag}=1", "-help", code=None).text.find("unexpected argument") < 0


def test_every_command_and_flag_is_there(project):
    commands = {" ".join(path): flags for path, flags in walk(project, [])}
    assert len(commands) > 35
    assert "-generate-config-out" in commands["plan"]
    # Their help only refers to that of the others.
    commands["apply"] |= commands["plan"] - {"-out", "-detailed-exitcode", "-generate-config-out"}
    commands["destroy"] |= commands["apply"]
    missing = []
    for command, flags in commands.items():
        ours = project.nigari(*command.split(), "-help", code=None)
        if ours.code != 0:
            missing.append(command)
            continue
        unlisted = (flags | NEWER.get(command, set())) - set(re.findall(r"(?m)^ +(-[a-z-]+)", ours.stdout))
        missing += [
            f"{command} {flag}" for flag in sorted(unlisted) if not has(project, command.split(), flag)
        ]
    assert missing == []
    assert not has(project, ["plan"], "-no-such-flag")
