"""The GitHub workflows of the project and of its docs pass actionlint."""

import re
from pathlib import Path

from harness import environment

ROOT = Path(__file__).parents[2]


def test_the_workflows_are_valid(project):
    (documented,) = re.findall(r"(?s)```yaml\n(name: .*?)```", (ROOT / "docs/migrating.md").read_text())
    files = [*ROOT.glob(".github/workflows/*.yml"), project.write("documented.yml", documented)]
    assert {"ci.yml", "release.yml"} < {file.name for file in files}
    project.run(environment.program("actionlint"), *map(str, files))
