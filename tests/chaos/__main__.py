"""Runs a range of seeds, and keeps the folders and logs of those that fail."""

import argparse
import shutil
import sys
import tempfile
import traceback
from contextlib import redirect_stdout
from pathlib import Path

from chaos.storm import run

parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
parser.add_argument("first", type=int)
parser.add_argument("last", type=int)
options = parser.parse_args()
failed = 0
for seed in range(options.first, options.last + 1):
    folder = Path(tempfile.mkdtemp(prefix=f"chaos-{seed}-"))
    try:
        with (folder / "story").open("w") as story, redirect_stdout(story):
            run(seed, folder)
    except AssertionError:
        failed += 1
        print(f"FAIL {seed}: see {folder}\n{traceback.format_exc()}", flush=True)
    else:
        shutil.rmtree(folder)
        print(f"ok   {seed}", flush=True)
sys.exit(failed > 0)
