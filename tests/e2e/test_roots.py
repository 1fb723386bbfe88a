"""`-all`: one plan and one apply over many roots, on one machine and on a cluster."""

import fcntl
import json
import re
import shutil
from pathlib import Path

import pytest

from harness.encryption import BOTH, MARKER, encrypt, files_with, key_from_a_program
from harness.estate import DIAMOND, provisioned, read
from harness.ledger import CONFIGURATION
from harness.project import QUIET

KEYED = f'resource "terraform_data" "keyed" {{ for_each = toset([{read("network", "id")}]) }}'


@pytest.fixture(params=["machine", "cluster"])
def anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("start_cluster")(workers=2)


def changes(plan):
    managed = (it for it in plan["resource_changes"] if it["mode"] == "managed")
    return {it["address"]: it["change"] for it in managed}


def row(result, root):
    """The cells of the root's last line in a table."""
    return re.findall(rf"(?m)^{root} +([-\d]+ .*)$", result.stdout)[-1].split(maxsplit=3)


def test_the_example_does_what_its_readme_says(project):
    unwanted = shutil.ignore_patterns(".terraform*", "*.tfstate*")
    example = Path(__file__).parents[2] / "examples/estate"
    shutil.copytree(example, project.folder, dirs_exist_ok=True, ignore=unwanted)
    project.init("-all")
    assert "Apply cancelled" in project.nigari("apply", "-all", stdin="no\n", code=1).text
    assert list(project.folder.glob("*/*.tfstate")) == []
    assert "4 added" in project.nigari("apply", "-all", stdin="yes\n").text
    assert "postgres://10.1.0.5/shop" in project.plan("-all", "-var=range=10.1.0.0/16").text
    assert "4 destroyed" in project.destroy("-all").text


@pytest.mark.usefixtures("anywhere")
def test_a_saved_plan_shows_a_change_two_roots_away_and_applies_as_shown(estate, project):
    estate.diamond()
    first = project.plan_json("-all")["roots"]
    assert changes(first["y/database"])["terraform_data.this"]["after"]["input"] == "db-v1"
    assert changes(first["y/queue"])["terraform_data.this"]["after_unknown"]["input"] is True
    project.nigari("apply", "test.tfplan")
    network = estate.outputs("id")["z/network"]

    estate.root("z/network", [], '"v2"')
    text = project.plan("-all", "-detailed-exitcode", "-out=saved", code=2)
    assert (row(text, "app")[:3], row(text, "y/queue")) == (["0", "1", "0"], ["0", "0", "0", "no changes"])
    assert re.findall(r"(?m)^Root (.*)", text.stdout) == ["app", "y/database", "z/network"]
    assert f"db-v2/{network}" in project.nigari("show", "saved").text
    project.nigari("apply", "saved")
    assert estate.outputs()["app"] == f"db-v2/{network}"
    estate.expect_settled("app", "y/queue")
    project.plan("-all", "-detailed-exitcode")

    project.destroy("-all")
    assert estate.applied() == set()
    assert "0 destroyed" in project.destroy("-all").text


@pytest.mark.usefixtures("anywhere")
def test_a_failed_root_holds_back_only_its_readers(estate, project):
    estate.diamond()
    estate.root("y/queue", ["z/network"], "1", provisioned("gate", "false"))
    result = project.apply("-all", code=1)
    assert row(result, "app")[3] == "held back by y/queue"
    assert "y/queue: " in result.stderr
    assert estate.applied() == DIAMOND.keys() - {"app"}
    project.destroy("-all")
    assert estate.applied() == set()


@pytest.mark.usefixtures("anywhere")
def test_a_for_each_over_another_root_s_new_id_is_deferred_and_converges(estate, project):
    keys = f'{KEYED}\noutput "keys" {{ value = [for it in terraform_data.keyed : it.id] }}'
    estate.root("network")
    estate.root("middle", ["network"], more=keys)
    last = f'resource "terraform_data" "keyed" {{ for_each = toset({read("middle", "keys")}) }}'
    estate.root("last", ["middle"], more=last)
    project.init("-all")
    assert "deferred" in row(project.plan("-all"), "middle")[3]
    project.apply("-all", "-converge")
    assert sum("keyed" in address for address in estate.instances("last")) == 1
    estate.expect_settled("middle", "last")


def test_without_converge_what_is_deferred_waits_for_the_next_apply(estate, project):
    estate.root("network")
    estate.root("reader", ["network"], more=KEYED)
    project.init("-all")
    assert "Still deferred: 1" in project.apply("-all").text
    assert "1 added" in project.apply("-all").text
    project.plan("-all", "-detailed-exitcode")


def test_a_sensitive_output_passes_and_is_shown_no_more_than_by_opentofu(estate, project):
    secret = 'output "secret" {\nvalue = join("-", ["plain", "marker"])\nsensitive = true\n}'
    estate.root("vault", more=secret)
    estate.root("reader", ["vault"], f"sha1({read('vault', 'secret')})")
    project.init("-all")
    said = [project.plan("-all", "-out=saved"), project.plan("-all", "-json")]
    said += [project.nigari("show", "saved"), project.apply("-all"), project.nigari("output", "-all")]
    assert [result.text for result in said if MARKER in result.text] == []
    assert estate.outputs("secret") == {"vault": MARKER}
    estate.expect_settled("reader")


def test_each_root_s_key_program_runs_in_its_folder_and_covers_the_saved_plan(estate, project):
    estate.root("hidden", value='join("-", ["plain", "marker"])')
    estate.root("open")
    encrypt(project, key_from_a_program(project) + BOTH, "hidden/encryption.tf")
    (project.folder / "keys.sh").rename(project.folder / "hidden/keys.sh")
    project.init("-all")
    project.plan("-all", "-out=saved")
    project.nigari("apply", "saved")
    assert estate.outputs()["hidden"] == MARKER
    assert files_with(MARKER, project.folder) == []


@pytest.mark.usefixtures("anywhere")
def test_files_and_commands_are_each_root_s_own(estate, project):
    for name in ("a", "b"):
        estate.root(
            name, value='[file("name"), basename(path.cwd)]', more=provisioned("copy", "cp name copy")
        )
        project.write(f"{name}/name", name)
    project.init("-all")
    project.apply("-all")
    assert estate.outputs() == {"a": ["a", "a"], "b": ["b", "b"]}
    assert [project.read("a/copy"), project.read("b/copy")] == ["a", "b"]


@pytest.mark.usefixtures("anywhere")
def test_parallelism_and_limits_hold_across_roots(estate, project, ledger):
    for name in "abc":
        estate.link(name, [])
        project.write(f"{name}/main.tf", CONFIGURATION)
    project.init("-all")
    ledger.latency = 0.1
    project.apply("-all", "-var=size=4", "-parallelism=3")
    assert (len(ledger.objects), ledger.most_in_flight) in {(12, 2), (12, 3)}
    ledger.most_in_flight = 0
    project.destroy("-all", "-var=size=4", "-limit=restapi_object=1")
    assert (len(ledger.objects), ledger.most_in_flight) == (0, 1)


def test_a_cluster_lists_the_roots_of_one_command_together(estate, project, start_cluster):
    start_cluster(workers=1)
    estate.root("a")
    estate.root("b", ["a"])
    project.init("-all")
    project.plan("-all")
    runs = project.nigari("runs", "list", "-json").json()
    assert sorted(run["root"] for run in runs) == ["a", "b"]
    assert len({run["group"] for run in runs}) == 1


def test_a_stream_labels_each_message_with_its_root(estate, project):
    estate.diamond()
    messages = list(map(json.loads, project.apply("-all", "-json").stdout.splitlines()))
    for kind in ("planned_change", "apply_complete"):
        ours = (it for it in messages if it["type"] == kind and "terraform_data" in it["@message"])
        assert sorted(it["@root"] for it in ours) == sorted(DIAMOND)
    (table,) = (it["roots"] for it in messages if it["type"] == "roots_applied")
    assert {it["path"]: it["status"] for it in table} == dict.fromkeys(DIAMOND, "applied")


def test_every_broken_root_is_reported_and_nothing_is_applied(estate, project):
    estate.diamond()
    estate.root("z/network", value="local.missing")
    estate.root("app", DIAMOND["app"], more="resource {{")
    estate.root("y/queue", ["z/network"], "nosuch(1)")
    result = project.plan("-all", "-out=saved", code=1)
    assert all(f"{name}/main.tf" in result.stderr for name in ("z/network", "app", "y/queue"))
    assert "3 of 5 roots failed" in result.text
    assert not (project.folder / "saved").exists()
    assert "app: Syntax error" in project.apply("-all", code=1).text
    assert "2 of 3 roots failed" in project.apply("-all", "-only=[yz]/*", code=1).text
    assert [estate.instances(name) for name in ("alone", "y/database")] == [{}, {}]
    report = project.nigari("validate", "-all", "-json", code=1).json()
    assert {name for name, it in report["roots"].items() if it["valid"]} == {"alone", "y/database"}


@pytest.mark.usefixtures("anywhere")
def test_a_locked_or_stale_state_stops_every_root(estate, project):
    estate.diamond()
    project.plan("-all", "-out=saved")
    project.apply("-all", "-only=z/*")
    assert "z/network: Saved plan is stale" in project.nigari("apply", "saved", code=1).text
    with (project.folder / "z/network/terraform.tfstate").open("r+") as state:
        fcntl.lockf(state, fcntl.LOCK_EX)
        assert "z/network: Error acquiring the state lock" in project.apply("-all", code=1).text
    assert estate.applied() == {"z/network"}


def test_roots_that_read_each_other_need_a_stored_state(estate, project):
    estate.root("a", ["b"], read("b"))
    estate.root("b", ["a"], "2")
    project.init("-all")
    assert "a reads b, and b reads a" in project.apply("-all", code=1).text
    estate.root("b", [], "2")
    project.apply("-all", "-only=b")
    estate.root("b", ["a"], "2")
    assert "a is planned against the stored outputs of b" in project.apply("-all").text
    assert estate.outputs() == {"a": 2, "b": 2}


@pytest.mark.parametrize(("grown", "other"), ["ab", "ba"])
def test_a_cycle_is_cut_where_the_outputs_are_stored_and_converges(estate, project, grown, other):
    estate.root(grown)
    estate.root(other)
    project.init("-all")
    project.apply("-all")
    estate.root(grown, [other], read(other), 'output "extra" { value = "new" }')
    estate.root(other, [grown], read(grown, "extra"))
    project.apply("-all", "-converge")
    assert estate.outputs() == {"a": "new", "b": "new"}
    estate.expect_settled("a", "b")


@pytest.mark.parametrize(("most", "code"), [(4, 0), (1000, 1)])
def test_values_may_go_round_a_cycle_several_times_but_not_for_ever(estate, project, most, code):
    estate.root("a", value="0")
    estate.root("b", value="0")
    project.init("-all")
    project.apply("-all")
    estate.root("a", ["b"], f"min({read('b')} + 1, {most})", 'output "now" { value = uuid() }')
    estate.root("b", ["a"], read("a"), 'output "now" { value = uuid() }')
    said = project.apply("-all", "-converge", code=code).text
    assert "does not converge" in said if code else estate.outputs() == {"a": 4, "b": 4}


def test_two_roots_on_one_state_are_refused(estate, project):
    estate.backends = dict.fromkeys("ab", ("local", {"path": "../shared.tfstate"}))
    estate.root("a")
    estate.root("b")
    project.init("-all")
    assert "Roots share a state a, b" in project.apply("-all", code=1).text
    assert "Roots share a state a, b" in project.apply("-all", "-only=b", code=1).text
    assert not (project.folder / "shared.tfstate").exists()
    estate.root("c")
    project.init("-all", "-only=c")
    project.apply("-all", "-only=c")


def test_a_saved_plan_is_refused_in_another_folder(estate, project):
    estate.root("a")
    estate.root("b", ["a"])
    project.init("-all")
    project.plan("-all", "-out=saved")
    assert "no folder for a, b" in estate.inside("a", "apply", "../saved", code=1).text
    assert not (project.folder / "a/a").exists()


def test_a_damaged_saved_plan_and_flags_for_one_root_are_refused(estate, project):
    estate.diamond()
    for flag in ("-target=a.b", "-replace=a.b", "-state=x", "-detach"):
        assert "is for one root" in project.apply("-all", flag, code=1).text
    project.plan("-all", "-out=saved")
    saved = project.folder / "saved"
    whole = saved.read_bytes()
    for damaged in (whole[:-1], whole[:20], whole[:99] + bytes([whole[99] ^ 1]) + whole[100:]):
        saved.write_bytes(damaged)
        assert "Cannot read the plan" in project.nigari("apply", *QUIET, "saved", code=1).text
    assert estate.applied() == set()


def test_drift_is_found_in_every_root_that_can_be_read(estate, project, ledger):
    for name in "abc":
        estate.link(name, [])
        project.write(
            f"{name}/main.tf", CONFIGURATION + 'output "n" { value = restapi_object.host[0].api_data.name }'
        )
    project.env["TF_VAR_size"] = "2"
    project.init("-all")
    project.apply("-all")
    assert "0 of 3 roots have drifted" in project.nigari("drift", "-all").text
    ledger.objects[estate.instances("b")["restapi_object.host[0]"]["id"]].body["name"] = "other"
    (found,) = project.nigari("drift", "-all", "-json", code=2).json()
    assert (found["root"], found["address"], found["action"]) == ("b", "restapi_object.host[0]", "update")
    project.write("a/broken.tf", "locals { a = local.missing }")
    result = project.nigari("drift", "-all", code=1)
    assert (row(result, "b"), row(result, "c")) == (["2", "1"], ["2", "0"])
    assert "a/broken.tf" in result.stderr


def test_roots_pass_on_a_process_that_has_nothing_to_configure(estate, project):
    for index in range(6):
        estate.link(f"r{index}", [f"r{index - 1}"] if index else [])
        project.write(f"r{index}/random.tf", 'resource "random_id" "a" { byte_length = 8 }')
    project.init("-all")
    project.env["TF_LOG_PROVIDER"] = "debug"
    assert 0 < project.apply("-all").stderr.count("plugin address") < 6
    assert len({estate.instances(f"r{index}")["random_id.a"]["hex"] for index in range(6)}) == 6
