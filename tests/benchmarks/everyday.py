"""Times a plan of one change with the real AWS provider. `--sizes` counts resources."""

import shutil
import statistics
import tempfile
from pathlib import Path

from benchmarks.estate import Cost, Estate, applied_estate
from harness.environment import nigari, tofu

MINIMAL = "-minimal-refresh"
ONE_RESOURCE = """
provider "aws" {
  region                  = "us-east-1"
  skip_metadata_api_check = true
}
resource "aws_ssm_parameter" "one" {
  name  = "/one"
  type  = "String"
  value = "one"
}
"""


def report(size: int, costs: dict[str, Cost]) -> str:
    return f"{size:,} resources" + "".join(f"\n  {name}: {cost}" for name, cost in costs.items())


def median(costs: list[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


def minimal(size: int = 5000) -> str:
    """With no cache; with a warm one, as a median of three; and in another checkout that shares it."""
    with applied_estate(size) as estate:
        folder = estate.checkout(nigari())
        shutil.rmtree(estate.cache)
        costs = {"no cache": estate.release(folder, nigari(), MINIMAL)}
        costs["warm"] = median([estate.release(folder, nigari(), MINIMAL) for _ in range(3)])
        estate.env["BUILD_NUMBER"] = "2"
        costs["fresh checkout"] = estate.release(estate.checkout(nigari()), nigari(), MINIMAL)
    return report(size, costs)


def full_plans(estate: Estate) -> dict[str, Cost]:
    return {tool.name: estate.release(estate.checkout(tool), tool) for tool in (nigari(), tofu())}


def full(size: int = 5000) -> str:
    with applied_estate(size) as estate:
        return report(size, full_plans(estate))


def throttled(size: int = 500) -> str:
    """The cloud allows each action ten requests a second."""
    with applied_estate(size) as estate:
        estate.control("settings", {"rate": 10})
        costs = full_plans(estate)
        folder = estate.checkout(nigari())
        costs["nigari -rate=aws=20/s"] = estate.release(folder, nigari(), "-rate=aws=20/s")
        estate.release(folder, nigari(), MINIMAL)
        costs[f"nigari {MINIMAL}"] = estate.release(folder, nigari(), MINIMAL)
    return report(size, costs)


def one_resource(runs: int = 3) -> str:
    """`init` and a plan of one stored resource in a fresh checkout, from a mirror and with a warm cache."""
    with applied_estate(0) as estate:
        first = Path(tempfile.mkdtemp(dir=estate.scratch))
        (first / "main.tf").write_text(ONE_RESOURCE)
        estate.run(first, nigari(), "init")
        estate.run(first, nigari(), "apply", "-auto-approve")

        def seconds(tool: Path) -> float:
            folder = Path(tempfile.mkdtemp(dir=estate.scratch))
            for name in ("main.tf", ".terraform.lock.hcl", "terraform.tfstate"):
                shutil.copy(first / name, folder)
            commands = (["init"], ["plan", "-detailed-exitcode"])
            return sum(estate.run(folder, tool, *command).seconds for command in commands)

        ours, theirs = (statistics.median(seconds(tool) for _ in range(runs)) for tool in (nigari(), tofu()))
    return f"nigari {ours:.2f} s, tofu {theirs:.2f} s ({theirs / ours:.1f}x)"
