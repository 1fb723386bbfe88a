"""One seed with a state file, and one with a state on a server."""

import pytest

from chaos.storm import run


@pytest.mark.parametrize("seed", [0, 1])
def test_nothing_is_created_twice_or_forgotten(seed, tmp_path):
    run(seed, tmp_path)
