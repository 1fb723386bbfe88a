"""A quick run of the generator, on seeds that OpenTofu has no trouble with."""

from pathlib import Path

import pytest

from generator.cases import generate
from generator.trial import Trial


@pytest.mark.parametrize("first", [1, 11, 21])
def test_generated_cases_agree_with_opentofu(first: int, tmp_path: Path) -> None:
    trial = Trial([generate(seed) for seed in range(first, first + 10)], tmp_path)
    trial.run()
    assert trial.orders_checked > 0
