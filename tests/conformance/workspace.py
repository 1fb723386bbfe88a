"""Carries out a scenario's steps in one directory, and observes what each one did."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from conformance.events import Events
from conformance.mock_api import Api
from conformance.normal_form import (
    Json,
    canonical,
    drop,
    normal_checks,
    normal_outputs,
    normal_plan,
    normal_state,
)
from conformance.scenario import Failure, Step
from harness.environment import Environment
from harness.processes import Result, prose, run

CONFIG_SUFFIXES = (".tf", ".tofu", ".tf.json", ".tofu.json")
# The words of a configuration that, when they change, call for another `init`.
INIT_CLUES = re.compile(
    r'^.*\b(?:module|source|provider|backend)\b["\s].*|(?<=resource ")[a-z]+|(?<=data ")[a-z]+'
    r'|(?<=ephemeral ")[a-z]+',
    re.M,
)


class Workspace:
    """One working directory, taken through a scenario by one tool or by two in turn."""

    def __init__(self, root: Path, events: Events, api: Api | None, env: Environment) -> None:
        self.events, self.api, self.base_env = events, api, env
        self.folder = root / "work"
        self.env: Environment = {}
        self.initialised: dict[Path, set[tuple[Path, str]]] = {}
        self.plan_makers: dict[str, Path] = {}
        self.may_have_state = False
        self.folder.mkdir()
        self.path("note").write_text(events.script())
        self.path("note").chmod(0o755)

    def call(self, tool: Path, *args: str) -> Result:
        result = run([tool, *args], self.folder, self.env)
        if result.code < 0:
            raise Failure(f"`{shlex.join(args)}` crashed (signal {-result.code}): {result.text[-600:]}")
        return Result(result.code, self.portable(result.stdout), self.portable(result.stderr))

    def portable(self, text: str) -> str:
        text = text.replace(str(self.folder), "$WORK")
        return text.replace(self.api.url, "$API") if self.api else text

    def query(self, tool: Path, *args: str) -> Json:
        result = self.call(tool, *args)
        if result.code:
            raise Failure(f"`{shlex.join(args)}` failed: {prose(result.stderr)[:400]}")
        try:
            return json.loads(result.stdout.strip() or "{}")
        except ValueError:
            raise Failure(f"`{shlex.join(args)}` printed no JSON: {result.stdout[:80]!r}") from None

    def path(self, name: str) -> Path:
        return self.folder / name

    def prepare(self, step: Step) -> None:
        self.env = dict(self.base_env)
        if self.api:
            self.env |= {"REST_API_URI": self.api.url, "TF_VAR_api": self.api.url}
        self.events.reset(step)
        for name, text in step.files.items():
            self.path(name).parent.mkdir(parents=True, exist_ok=True)
            self.path(name).write_text(text, "utf-8")
        for directive in step.directives:
            match directive:
                case ["edit", name, old, new]:
                    text = self.path(name).read_text("utf-8")
                    if old not in text:
                        raise Failure(f"{name} does not contain {old!r}")
                    self.path(name).write_text(text.replace(old, new), "utf-8")
                case ["rm", *names]:
                    for name in names:
                        self.path(name).unlink()
                case ["crlf", *names]:
                    for path in map(self.path, names):
                        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
                case ["bom", *names]:
                    for path in map(self.path, names):
                        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
                case ["env", *pairs]:
                    self.env |= dict(pair.partition("=")[::2] for pair in pairs)
                case ["api-put", name, text] if self.api:
                    self.api.objects[name] = json.loads(text)
                case ["api-delete", *names] if self.api:
                    for name in names:
                        del self.api.objects[name]
                case ["edit" | "api-put" | "api-delete", *_]:
                    raise Failure(f"cannot carry out: {shlex.join(directive)}")

    def init(self, tool: Path) -> Result:
        """Runs init, unless the tool has done so since the modules or providers last changed."""
        clues = {
            (path.parent, clue)
            for path in self.folder.rglob("*")
            if path.name.endswith(CONFIG_SUFFIXES)
            for clue in INIT_CLUES.findall(path.read_text("utf-8"))
        }
        if self.initialised.get(tool) == clues:
            return Result(0, "", "")
        result = self.call(tool, "init", "-input=false", "-no-color")
        if not result.code:
            self.initialised[tool] = clues
        return result

    def perform(self, step: Step, tool: Path, seen: dict[str, Json]) -> Iterator[tuple[str, Result]]:
        """Yields each phase of the step with its result. The caller stops at a failure."""
        verb, *flags = step.command
        yield "run" if verb == "run" else "plan", self.init(tool)
        if verb == "run":
            self.may_have_state = True
            yield "run", self.call(tool, *flags)
            return
        saved = next((f.removeprefix("-out=") for f in flags if f.startswith("-out=")), "")
        if not saved:
            saved = "step.tfplan"
            flags.append(f"-out={saved}")
        if verb == "destroy":
            flags.append("-destroy")
        self.plan_makers[saved] = tool
        self.path(saved).unlink(missing_ok=True)
        yield "plan", self.call(tool, "plan", "-input=false", "-no-color", *flags)
        shown = self.query(tool, "show", "-json", saved)
        if "format_version" not in shown:
            raise Failure("`show -json` printed no plan")
        seen["plan"] = normal_plan(shown)
        if verb != "plan":
            self.may_have_state = True
            extra = step.words("apply-flags")
            yield "apply", self.call(tool, "apply", "-input=false", "-no-color", *extra, saved)

    def take(self, step: Step, tool: Path, reader: Path) -> Json:
        """Runs a step, checks what the scenario states about it, and returns what to compare."""
        self.prepare(step)
        tool = self.plan_makers.get(step.command[-1], tool)
        seen: dict[str, Json] = {"step": shlex.join(step.command)}
        result, said = Result(0, "", ""), ""
        for phase, result in self.perform(step, tool, seen):
            said += f"{result.stdout}\n{result.stderr}\n"
            has_changes = result.code == 2 and "-detailed-exitcode" in step.command
            if result.code and not has_changes:
                seen["failed_in"] = phase
                break
        seen["exit"] = result.code
        if problems := list(self.problems(step, "failed_in" in seen, result, prose(said))):
            raise Failure("\n".join(problems))
        if self.may_have_state and "state" not in step.words("ignore"):
            self.read_state(step, reader, seen)
        if step.has("stdout"):
            seen["stdout"] = result.stdout.splitlines()
        for name in step.words("file"):
            path = self.path(name)
            content = self.portable(path.read_bytes().decode(errors="replace")) if path.exists() else None
            seen.setdefault("files", {})[name] = content
        seen["events"] = self.events.seen()
        if self.api:
            seen["api"] = json.loads(self.portable(canonical(self.api.objects)))
        for pointer in step.words("ignore"):
            drop(seen, pointer)
        return seen

    def problems(self, step: Step, failed: bool, last: Result, said: str) -> Iterator[str]:
        errors = prose(last.stderr)
        if failed != step.has("fails"):
            yield f"exit code {last.code}: {errors[:600]}" if failed else "it should have failed"
            return
        if missing := [word for word in step.words("fails") if word not in errors]:
            yield f"the error lacks {missing}: {errors[:600]}"
        if missing := [word for word in step.words("says") if word not in said]:
            yield f"the output lacks {missing}"
        if shown := [word for word in step.words("hides") if word in said]:
            yield f"the output should not contain {shown}"
        for chain in step.each("order"):
            yield from self.events.disorders(chain)

    def read_state(self, step: Step, reader: Path, seen: dict[str, Json]) -> None:
        self.init(reader)
        state = self.query(reader, "state", "pull")
        if state and state.get("version") != 4:
            raise Failure(f"the state has version {state.get('version')}, not 4")
        seen["state"] = normal_state(state)
        if step.has("checks"):
            seen["checks"] = normal_checks(state)
        outputs = seen["state"]["outputs"]
        if outputs and seen.get("failed_in") != "plan" and step.command[0] != "plan":
            seen["output"] = normal_outputs(self.query(reader, "output", "-json"))
        for name, output in outputs.items():
            if name.startswith("ok_") and output.get("value") is not True:
                raise Failure(f"output {name} is not true")
