"""Shows that the simulator has teeth: takes out one rule at a time, and counts the seeds until one fails."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
VARIABLE = "NIGARI_WITHOUT_RULE"


@dataclass(frozen=True)
class Rule:
    name: str
    file: str
    code: str
    # `OFF` stands for whether the rule is taken out, so that one build serves for all.
    patched: str


RULES = [
    Rule(
        "only the process that was sent an attempt can say that it has no result",
        "coordinator/scheduler/src/run/attempts.rs",
        "Some(_) => return,\n            None => {}",
        "Some(_) if !OFF => return,\n            _ => {}",
    ),
    Rule(
        "a worker keeps a result that only Redis holds",
        "coordinator/run/src/dispatcher/releases.rs",
        "if self.is_provisional(run) {",
        "if !OFF && self.is_provisional(run) {",
    ),
    Rule(
        "a create waits until the stored state names it",
        "coordinator/run/src/dispatcher/note.rs",
        "        self.name(&creates, live, now);\n        !creates.is_empty()",
        "        if !OFF { self.name(&creates, live, now); }\n        !creates.is_empty()",
    ),
    Rule(
        "no apply succeeds while doubts remain",
        "coordinator/run/src/life/end.rs",
        "let all_count = verdict",
        "let all_count = !OFF && verdict",
    ),
    Rule(
        "a lock is taken over only from a dead run",
        "coordinator/run/src/recovery/mod.rs",
        "&& self.is_of_dead_run(holder).await?",
        "&& (OFF || self.is_of_dead_run(holder).await?)",
    ),
    Rule(
        "an ephemeral value that was lost in use fails the run",
        "coordinator/run/src/evaluation/execution.rs",
        "*is_in_use = self",
        "*is_in_use = !OFF && self",
    ),
    Rule(
        "a damaged record costs only its own run",
        "coordinator/run/src/leader/launch.rs",
        "Err(error) if error.is_damage() =>",
        "Err(error) if !OFF && error.is_damage() =>",
    ),
    Rule(
        "a change is sent only once its start is durable",
        "coordinator/scheduler/src/run/attempts.rs",
        "self.unsent.push_back((self.last_mark, attempt));",
        "if OFF { self.send(attempt, cx) } else { self.unsent.push_back((self.last_mark, attempt)) }",
    ),
    Rule(
        "a new leader starts no change during its roll call",
        "coordinator/scheduler/src/run/attempts.rs",
        "if is_bound &&",
        "if !OFF && is_bound &&",
    ),
    Rule(
        "a create that was lost with its worker is not sent again",
        "coordinator/scheduler/src/run/attempts.rs",
        "Fate::Unknown(cause) if !job.repeatable ||",
        "Fate::Unknown(cause) if (!OFF && !job.repeatable) ||",
    ),
    Rule(
        "a run that takes two leaders down is failed",
        "coordinator/run/src/leader/launch.rs",
        "if culprit == Some(entry.id) {",
        "if !OFF && culprit == Some(entry.id) {",
    ),
]


def patch(number: int, rule: Rule, source: str) -> str:
    if source.count(rule.code) != 1:
        raise ValueError(f"{rule.file} no longer has exactly one `{rule.code}`")
    is_off = f'std::env::var("{VARIABLE}").is_ok_and(|rule| rule == "{number}")'
    return source.replace(rule.code, rule.patched.replace("OFF", is_off))


def build(copy: Path, profile: str) -> Path:
    listed = subprocess.run(["git", "ls-files"], cwd=TOP, check=True, capture_output=True, text=True)
    for name in listed.stdout.splitlines():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(TOP / name, copy / name)
    for number, rule in enumerate(RULES):
        (copy / rule.file).write_text(patch(number, rule, (copy / rule.file).read_text()))
    target = Path(os.environ.get("CARGO_TARGET_DIR", TOP / "target/teeth")).resolve()
    # These targets give the dependencies the features that the tests' build has, so that one can be reused.
    targets = ["--workspace", "--examples", "--bin=nigari-simulation"]
    command = ["cargo", "build", "--quiet", f"--profile={profile}", *targets]
    subprocess.run([*command, f"--target-dir={target}"], cwd=copy, check=True)
    return target / ("debug" if profile == "dev" else profile) / "nigari-simulation"


def first_failure(simulator: Path, number: int, seeds: int) -> tuple[int, str] | None:
    env = os.environ | {VARIABLE: str(number)}
    ran = subprocess.run(
        [simulator, f"--seeds={seeds}"], env=env, check=False, capture_output=True, text=True
    )
    seed = re.search(r"the first to fail is (\d+)", ran.stdout)
    if not seed:
        return None
    again = subprocess.run(
        [simulator, f"--trace={seed[1]}"], env=env, check=False, capture_output=True, text=True
    )
    promise = re.search(r"panicked at .*\n(.*)", again.stderr)
    return int(seed[1]) + 1, promise[1] if promise else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20_000, help="the most to try for each rule")
    parser.add_argument("--profile", default="dev", help="Cargo's")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as copy:
        simulator = build(Path(copy), args.profile)
    missed = 0
    for number, rule in enumerate(RULES):
        seeds, promise = first_failure(simulator, number, args.seeds) or ("none", "")
        missed += seeds == "none"
        print(f"{seeds:>6}  {rule.name}: {promise}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
