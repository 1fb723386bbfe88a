"""Expressions give OpenTofu's values, types, unknowns, marks and errors."""

from pathlib import Path

import pytest

from conformance.expression_cases import EXPRESSIONS
from conformance.expression_runner import Tool, differences
from harness.environment import nigari


@pytest.mark.parametrize("path", sorted(EXPRESSIONS.glob("*.jsonl")), ids=lambda path: path.stem)
def test_expressions(path: Path, tmp_path: Path) -> None:
    found = differences(Tool(nigari(), tmp_path), path)
    assert not found, "\n".join(found)
