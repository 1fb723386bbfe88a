"""The everyday plan with the real AWS provider, judged by the requests that reach the benchmarks' cloud."""

import json

from benchmarks.estate import applied_estate
from harness import environment
from harness.depot import MINIMAL
from harness.processes import run

ROLE = 'module.tenant[1].aws_ssm_parameter.setting["role"]'


def test_a_release_costs_only_its_change_and_drift_is_only_what_matters():
    with applied_estate(40) as estate:
        estate.control("settings", {"latency": 0})
        tool = environment.nigari()
        folder = estate.checkout(tool)

        def nigari(*arguments):
            return run([tool, *arguments], folder, estate.env)

        cold, warm = (estate.release(folder, tool, MINIMAL).requests for _ in range(2))
        assert warm <= cold <= 20

        estate.control("drift", {"kind": "parameter", "name": "/estate-1/role", "set": {"Value": "s3cret"}})
        found = nigari("drift", "-json")
        assert (found.code, [each["address"] for each in json.loads(found.stdout)]) == (2, [ROLE])
        assert "s3cret" not in found.text
        repair = nigari("plan", "-no-color", MINIMAL).text
        assert f"{ROLE} will be updated" in repair
        assert "4 objects read, 36 not read" in repair

        estate.env["TF_AWS_DEFAULT_TAGS_team"] = "blue"
        # Each tenant has seven resources with tags, and a policy that waits for them.
        assert "32 to change" in nigari("plan", "-no-color", MINIMAL).text
