import pytest

from simulation.teeth import RULES, TOP, VARIABLE, patch


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_each_rule_can_still_be_taken_out(rule):
    assert VARIABLE in patch(0, rule, (TOP / rule.file).read_text())
