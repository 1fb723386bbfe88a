"""Times `-all` beside Terragrunt with OpenTofu. `--sizes` counts roots.

Five roots read the first, and each of the others reads one of those five. The phases are `init` with an apply
from nothing, and a plan with nothing to change.
"""

import json
import shutil
from collections.abc import Callable

from benchmarks.estate import CONFIGURATION, applied_estate
from benchmarks.measure import MeasurementError, scratch_processes, timed
from harness import environment
from harness.estate import Estate, read
from harness.moto import Moto
from harness.project import Project

LIMIT_SECONDS = 3600
RANDOM = 'resource "random_id" "each" {\n count = 20\n byte_length = 4\n}'
# The mirror is only linked to, and tofu crashes when many inits put such links into one cache.
TERRAGRUNT = [
    "terragrunt",
    "run",
    "--all",
    "--non-interactive",
    "--no-auto-provider-cache-dir",
    "--tf-path=tofu",
]
PLAN = ["plan", "-detailed-exitcode"]

# Gives a root its backend and its resources, before it is linked.
Furnish = Callable[[Estate, str], None]


def measure(tool: str, size: int, furnish: Furnish, env: dict[str, str]) -> tuple[list[float], str]:
    with scratch_processes() as processes:
        project = Project(processes.root.parent / "estate", processes)
        estate = Estate(project)
        for index in range(size):
            reads = [f"r{0 if index < 6 else index % 5 + 1}"] if index else []
            furnish(estate, f"r{index}")
            estate.root(f"r{index}", reads, read(reads[0], "id") if reads else "1")
            if tool == "terragrunt":
                paths = json.dumps([f"../{other}" for other in reads])
                project.write(f"r{index}/terragrunt.hcl", f"dependencies {{ paths = {paths} }}")
        phases = [[[tool, "init", "-all"], [tool, "apply", "-all", "-auto-approve"]], [[tool, *PLAN, "-all"]]]
        if tool == "terragrunt":
            phases = [[[*TERRAGRUNT, "--", "apply"]], [[*TERRAGRUNT, "--", *PLAN]]]
        env = project.env | {"NIGARI_CACHE_DIR": str(processes.root / "cache")} | env
        costs = [[timed(it, project.folder, LIMIT_SECONDS, env) for it in phase] for phase in phases]
        seconds = [sum(cost.wall_seconds for cost in phase) for phase in costs]
        largest = max(cost.megabytes for phase in costs for cost in phase)
    return seconds, f"apply {seconds[0]:.1f} s, plan {seconds[1]:.1f} s, largest process {largest:.0f} MB"


def race(size: int, run: Callable[[str], tuple[list[float], str]]) -> str:
    (ours, nigari), (theirs, terragrunt) = run(str(environment.nigari())), run("terragrunt")
    leads = f"apply {theirs[0] / ours[0]:.1f}x, plan {theirs[1] / ours[1]:.1f}x"
    return f"{size} roots\n  nigari: {nigari}\n  terragrunt: {terragrunt}\n  lead: {leads}"


def with_random(estate: Estate, name: str) -> None:
    # Terragrunt runs a copy of each root, somewhere else.
    estate.backends[name] = ("local", {"path": str(estate.project.folder / name / "state.tfstate")})
    estate.project.write(f"{name}/random.tf", RANDOM)


def small(size: int = 60) -> str:
    return race(size, lambda tool: measure(tool, size, with_random, {}))


def alone(size: int = 600) -> str:
    return f"{size} roots: {measure(str(environment.nigari()), size, with_random, {})[1]}"


def aws(size: int = 50) -> str:
    """Each root has ten resources in a cloud that takes 50 ms a request, and its state in moto's S3."""

    def run(tool: str) -> tuple[list[float], str]:
        with applied_estate(0) as cloud, scratch_processes() as processes:
            moto = Moto(processes)

            def furnish(estate: Estate, name: str) -> None:
                estate.backends[name] = ("s3", moto.arguments(key=f"{name}.tfstate", use_lockfile=True))
                folder = estate.project.folder / name
                shutil.copytree(CONFIGURATION, folder)
                (folder / "main.tf").rename(folder / "aws.tf")
                estate.project.write(f"{name}/terraform.tfvars", f'name = "{name}"\nsize = 1')

            result = measure(
                tool, size, furnish, {"AWS_ENDPOINT_URL": cloud.url, "TF_VAR_endpoint": cloud.url}
            )
            if len(cloud.control("objects")["parameter"]) != 3 * size:
                raise MeasurementError(f"{tool} did not do the work")
            return result

    return race(size, run)
