"""A quick run of the generator, with some seeds for each kind of last step."""

from pathlib import Path

import pytest

from generator.cases import SEEDS_A_FINALE, generate
from generator.trial import Trial


@pytest.mark.parametrize("first", range(0, 5 * SEEDS_A_FINALE, SEEDS_A_FINALE))
def test_generated_cases_agree_with_opentofu(first: int, tmp_path: Path) -> None:
    trial = Trial([generate(seed) for seed in range(first, first + 12)], tmp_path)
    trial.run()
    assert trial.differences == {}
    assert all(trial.counts[what] for what in ("orders checked", "steps that failed", "agreed to the end"))
