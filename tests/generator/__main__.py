"""Compares nigari with OpenTofu on the cases of a range of seeds, the last one included.

NIGARI_BIN=target/debug/nigari tests/with-tools python -m generator 0 2999
"""

import argparse
import itertools
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from generator.cases import SEEDS_A_FINALE, generate
from generator.model import Case
from generator.shrink import shrink
from generator.trial import Trial


class Search:
    def __init__(self, scratch: Path, keep: Path, shrinks: bool) -> None:
        self.scratch, self.keep, self.shrinks = scratch, keep, shrinks
        self.counts = Counter[str]()

    def try_batch(self, cases: list[Case]) -> None:
        """A case that differs is tried again alone, since another's error may have hidden its own."""
        batch = self.run(cases)
        del batch.counts["differed"]
        self.counts += batch.counts
        for case in [case for case in cases if case.name in batch.differences]:
            alone = self.run([case])
            if alone.differences:
                self.report(case, alone)
            else:
                self.counts["agreed only alone"] += 1
                print(f"seed {case.seed}: agrees only alone; in its batch:\n{batch.differences[case.name]}\n")

    def run(self, cases: list[Case]) -> Trial:
        trial = Trial(cases, self.scratch)
        trial.run()
        return trial

    def report(self, case: Case, trial: Trial) -> None:
        self.counts["differed"] += 1
        if self.shrinks:
            trial = self.run([shrink(case, lambda simpler: bool(self.run([simpler]).differences))])
        shutil.rmtree(self.keep / case.name, ignore_errors=True)
        shutil.copytree(self.scratch / "start", self.keep / case.name)
        print(f"seed {case.seed}: differs; see {self.keep / case.name}\n{trial.differences.get(case.name)}\n")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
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
        for _, batch in itertools.groupby(seeds, lambda seed: seed // SEEDS_A_FINALE):
            cases = [generate(seed) for seed in batch]
            search.try_batch(cases)
            counts = ", ".join(f"{count} {what}" for what, count in search.counts.items())
            print(f"to seed {cases[-1].seed}: {counts}", flush=True)
    return 1 if search.counts["differed"] else 0


if __name__ == "__main__":
    sys.exit(main())
