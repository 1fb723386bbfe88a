"""Records what OpenTofu does with scenarios (.txtar) and expression cases (.jsonl) as their expectations.

tests/with-tools python -m conformance.record PATH...
"""

import argparse
import tempfile
from pathlib import Path

from conformance import expression_runner, play
from harness.environment import tofu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    for path in parser.parse_args().paths:
        if path.suffix == ".jsonl":
            with tempfile.TemporaryDirectory() as folder:
                expression_runner.record(expression_runner.Tool(tofu(), Path(folder)), path)
        else:
            play.record(path)


if __name__ == "__main__":
    main()
