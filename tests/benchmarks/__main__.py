"""Times tools on the workloads, and prints a Markdown table.

    tests/benchmarks/run                                 nigari on every workload
    tests/benchmarks/run wide chain --peers tofu         beside OpenTofu
    tests/benchmarks/run engine --sizes 10000,100000     how it grows
    tests/benchmarks/run --trials throughput,takeover    a cluster; there is also plugin-memory
    tests/benchmarks/run --trials aws-minimal,aws-full   the real AWS provider; see benchmarks/everyday.py
    tests/benchmarks/run --trials roots,roots-aws        many roots beside Terragrunt; see benchmarks/roots.py
    tests/benchmarks/run --trials soak [--sizes 100]     2,000 runs on one cluster, among troubles

The phases are an apply from nothing, a plan with nothing to change, and a destroy. The environment is passed
on, so TF_LOG_SDK=off GOGC=400 gives the peers quiet providers too.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks import everyday, roots
from benchmarks.cluster import takeover, throughput
from benchmarks.measure import PHASES, WORKLOADS, Conditions, Cost, MeasurementError, measure
from benchmarks.plugins import plugin_memory
from benchmarks.soak import soak
from benchmarks.troubles import TROUBLES
from harness.environment import nigari

TRIALS: dict[str, Callable[..., str]] = {
    "throughput": throughput,
    "takeover": takeover,
    "plugin-memory": plugin_memory,
    "aws-minimal": everyday.minimal,
    "aws-full": everyday.full,
    "aws-throttled": everyday.throttled,
    "aws-one": everyday.one_resource,
    "roots": roots.small,
    "roots-alone": roots.alone,
    "roots-aws": roots.aws,
    "soak": soak,
}


def words(text: str) -> list[str]:
    return [word for word in text.split(",") if word]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("workloads", nargs="*", default=sorted(path.name for path in WORKLOADS.iterdir()))
    add("--trials", type=words, default=[], help=f"instead of workloads, some of {','.join(TRIALS)}")
    add("--peers", type=words, default=[], help="other tools on the PATH, such as tofu,terraform")
    add("--phases", type=words, default=list(PHASES))
    add("--sizes", type=lambda text: [int(size) for size in words(text)], default=[None])
    add("--parallelism", type=int, default=100)
    add("--runs", type=int, default=1, help="the median is printed")
    add("--limit", type=float, default=300, help="seconds for one command")
    add("--at-once", type=int, default=50, help="how many runs the soak keeps going")
    add("--troubles", type=words, default=list(TROUBLES), help=f"of the soak, some of {','.join(TROUBLES)}")
    options = parser.parse_args()
    if unknown := [name for name in options.troubles if name not in TROUBLES]:
        parser.error(f"there is no trouble {unknown[0]}")
    if unknown := [name for name in options.trials if name not in TRIALS]:
        parser.error(f"there is no trial {unknown[0]}")
    return options


def cell(costs: list[Cost]) -> str:
    wall = statistics.median(cost.wall_seconds for cost in costs)
    cpu = statistics.median(cost.cpu_seconds for cost in costs)
    return f"{wall:.2f} s ({cpu:.2f} s CPU, {max(cost.megabytes for cost in costs):.0f} MB)"


def row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def run_trials(options: argparse.Namespace) -> int:
    failures = 0
    for name in options.trials:
        settings = {"at_once": options.at_once, "troubles": options.troubles} if name == "soak" else {}
        for size in options.sizes:
            try:
                print(f"{name}: {TRIALS[name](*[size] if size else [], **settings)}", flush=True)
            except MeasurementError as error:
                failures += 1
                print(f"{name}: {error}", file=sys.stderr)
    return 1 if failures else 0


def main() -> int:
    options = parse_arguments()
    if options.trials:
        return run_trials(options)
    conditions = Conditions(options.phases, options.parallelism, options.limit)
    row(["workload", "instances", "tool", *options.phases])
    row(["---"] * (3 + len(options.phases)))
    failures = 0
    for workload in options.workloads:
        for size in options.sizes:
            for tool in [str(nigari()), *options.peers]:
                try:
                    runs = [measure(tool, workload, size, conditions) for _ in range(options.runs)]
                except MeasurementError as error:
                    failures += 1
                    print(f"{workload}: {error}", file=sys.stderr)
                    continue
                cells = [cell([costs[phase] for _, costs in runs]) for phase in options.phases]
                row([workload, f"{runs[0][0]:,}", Path(tool).name, *cells])
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
