"""Compares nigari with OpenTofu on the cases of a range of seeds, the last one included.

NIGARI_BIN=target/debug/nigari tests/with-tools python -m generator 1 2000
"""

import argparse
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from generator.cases import generate
from generator.model import Case
from generator.shrink import shrink
from generator.trial import Mismatch, NoVerdict, Trial


class Search:
    def __init__(self, scratch: Path, keep: Path, shrinks: bool) -> None:
        self.scratch, self.keep, self.shrinks = scratch, keep, shrinks
        self.counts = Counter[str]()

    def try_batch(self, cases: list[Case]) -> None:
        """Takes out each case that a failure names, and goes on with the others."""
        trial = Trial(cases, self.scratch)
        while failure := outcome(trial):
            named = set(re.findall(r"\bs\d+\b", str(failure)))
            for case in [case for case in trial.cases if case.name in named] or list(trial.cases):
                trial.drop(case)
                if isinstance(failure, NoVerdict) and case.name in named:
                    self.report(case, failure)
                else:
                    self.report(case, outcome(Trial([case], self.scratch)) or (failure if named else None))
        self.counts["agreed"] += len(trial.cases)
        self.counts["orders checked"] += trial.orders_checked

    def report(self, case: Case, failure: Mismatch | NoVerdict | None) -> None:
        if failure is None:
            self.counts["agreed"] += 1
        elif isinstance(failure, NoVerdict):
            self.counts["failed in OpenTofu"] += 1
            print(f"seed {case.seed}: no verdict: {' '.join(str(failure).split())[:200]}", flush=True)
        else:
            self.counts["differed"] += 1
            if self.shrinks:
                failure = outcome(Trial([shrink(case, self.differs)], self.scratch)) or failure
            shutil.rmtree(self.keep / case.name, ignore_errors=True)
            shutil.copytree(self.scratch / "start", self.keep / case.name)
            print(f"seed {case.seed}: differs; see {self.keep / case.name}\n{failure}\n", flush=True)

    def differs(self, case: Case) -> bool:
        return isinstance(outcome(Trial([case], self.scratch)), Mismatch)


def outcome(trial: Trial) -> Mismatch | NoVerdict | None:
    try:
        trial.run()
    except (Mismatch, NoVerdict) as failure:
        return failure
    return None


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument(
        "--batch", type=int, default=20, metavar="N", help="cases that share a run of each tool"
    )
    parser.add_argument("--shrink", action="store_true", help="cut each failing case down")
    parser.add_argument(
        "--keep",
        type=Path,
        default=Path("target/generator"),
        metavar="DIR",
        help="where failing steps are left",
    )
    options = parser.parse_args()
    seeds = range(options.first, options.last + 1)
    with tempfile.TemporaryDirectory(prefix="generator-") as scratch:
        search = Search(Path(scratch), options.keep, options.shrink)
        for start in range(0, len(seeds), options.batch):
            batch = seeds[start : start + options.batch]
            search.try_batch([generate(seed) for seed in batch])
            print(
                f"to seed {batch[-1]}:",
                ", ".join(f"{n} {what}" for what, n in search.counts.items()),
                flush=True,
            )
    return 1 if search.counts["differed"] else 0


if __name__ == "__main__":
    sys.exit(main())
