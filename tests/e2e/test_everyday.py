"""What `-minimal-refresh` reads and plans, what `drift` finds, and what the cache may do to them."""

import json
import re
import shutil

import pytest

from harness import environment
from harness.depot import MINIMAL
from harness.project import QUIET
from harness.state import instances

ESTATE = """
variable "release" { default = "1" }
variable "token" { default = "s3cret-token" }
provider "lab" {
  region = "east"
  token  = var.token
}
resource "lab_crate" "root" { name = "root" }
resource "lab_crate" "base" {
  count = 2
  name  = "base ${count.index}"
  body  = lab_crate.root.id
}
resource "lab_crate" "lone" {
  name = "lone"
  body = "s3cret-body"
}
module "app" {
  source     = "./app"
  count      = 2
  name       = "app ${count.index}"
  base       = lab_crate.base[count.index].id
  release    = count.index == 0 ? var.release : "1"
  depends_on = [lab_crate.lone]
}
"""
APP = """
variable "name" {}
variable "base" {}
variable "release" {}
locals { body = "${var.base} ${var.release}" }
resource "lab_crate" "this" {
  name = var.name
  body = local.body
}
"""
ALL = ["app 0", "app 1", "base 0", "base 1", "lone", "root"]
RELEASE, RELEASED = "-var=release=2", {"module.app[0].lab_crate.this": "update"}


@pytest.fixture
def estate(project, depot):
    project.write("app/main.tf", project.read("versions.tf") + APP)
    depot.configure(ESTATE)
    project.apply()
    return depot


def drift(project, code):
    return project.nigari("drift", "-json", code=code).json()


def test_only_a_change_and_what_it_reads_directly_are_read(project, estate):
    cold = estate.plan(MINIMAL, RELEASE)
    assert (cold.actions, cold.read, cold.planned) == (RELEASED, ["app 0", "base 0"], set(ALL))
    assert len(estate.events("validate_provider")) == len(estate.events("configure")) == 1
    project.env["BUILD_NUMBER"] = "2"
    warm = estate.plan(MINIMAL, RELEASE)
    assert (warm.actions, warm.read, warm.planned) == (RELEASED, cold.read, set(cold.read))
    assert warm.json["minimal_refresh"].items() >= {"read": 2, "unread": 4, "undated": 0}.items()
    said = project.nigari("show", "-no-color", "test.tfplan").text
    assert re.search(r"2 objects read, 4 not read\. The oldest reading is \d+[sm] old", said)
    full = estate.plan(RELEASE)
    assert (full.read, full.planned) == (ALL, set(ALL))
    assert full.json["resource_changes"] == warm.json["resource_changes"]
    estate.name_impure("lab_crate")
    assert estate.plan(MINIMAL).planned == set(ALL)


def test_an_input_that_is_gone_is_planned_with_all_that_follows_in_one_login(project, estate):
    lease = 'ephemeral "lab_lease" "a" { name = "a" }'
    project.write("lease.tf", lease)
    estate.tamper("base 0")
    estate.tamper("root")
    minimal = estate.plan(MINIMAL, RELEASE)
    assert set(minimal.read) == {"app 0", "base 0", "base 1", "root"}
    assert minimal.read.count("root") == 1
    assert [len(estate.events(kind)) for kind in ("configure", "open", "close")] == [1, 1, 1]
    assert minimal.actions == estate.plan(RELEASE).actions
    assert minimal.actions["lab_crate.root"] == "create"


@pytest.mark.parametrize("output", ["lab_crate.base[*].id", "lab_crate.base[*].weight", "lab_crate.base"])
def test_what_an_input_shows_reaches_the_plan(project, estate, output):
    project.write("output.tf", f'output "seen" {{ value = {output} }}')
    estate.tamper("base 0", weight=7)
    minimal, full = estate.plan(MINIMAL, RELEASE).json, estate.plan(RELEASE).json
    for part in ("resource_changes", "resource_drift", "output_changes", "prior_state"):
        assert minimal[part] == full[part], part


def test_a_change_that_was_made_outside_already_and_a_delete_are_read_first(project, estate):
    project.write("main.tf", ESTATE.replace("s3cret-body", "new").replace("2\n  name  ", "1\n  name  "))
    project.write("main.tf", project.read("main.tf").replace("count      = 2", "count = 1"))
    estate.tamper("lone", body="new")
    estate.tamper("app 1")
    assert estate.plan(MINIMAL).actions == {"lab_crate.base[1]": "delete"}


@pytest.mark.parametrize("where", ["machine", "cluster"])
def test_drift_is_found_beside_a_lock_and_planned_until_it_is_repaired(request, project, estate, where):
    if where == "cluster":
        request.getfixturevalue("start_cluster")(workers=1)
    assert drift(project, 0) == []
    estate.tamper("lone", body="other")
    estate.tamper("app 1")
    estate.tamper("root", weight=2)
    assert estate.plan(MINIMAL).actions == {}

    holder = project.start("apply", "-no-color", MINIMAL, RELEASE)
    holder.wait_for_log("Apply this plan")
    before = project.read("terraform.tfstate")
    assert drift(project, 2) == [
        {"address": "lab_crate.lone", "action": "update", "attributes": ["body"]},
        {"address": "module.app[1].lab_crate.this", "action": "delete", "attributes": []},
    ]
    assert project.read("terraform.tfstate") == before
    holder.answer("no")
    assert holder.wait() == 1
    said = project.nigari("drift", "-no-color", code=2).text
    assert all(
        words in said for words in ('"s3cret-body" -> "other"', "2 of 6 objects", "Left out: 1 object")
    )

    if where == "cluster":
        shutil.rmtree(estate.cache, ignore_errors=True)
    repairs = {"lab_crate.lone": "update", "module.app[1].lab_crate.this": "create"}
    for _ in range(2):
        planned = estate.plan(MINIMAL)
        assert (planned.actions, planned.read) == (repairs, ["app 1", "base 1", "lone"])
    project.nigari("apply", "test.tfplan")
    assert estate.plan(MINIMAL).read == []
    project.write("output.tf", 'output "weight" { value = lab_crate.root.weight }')
    assert estate.plan(MINIMAL).json["output_changes"]["weight"]["after"] == 2


def test_drift_follows_an_object_that_is_moved_by_hand(project, estate):
    estate.tamper("lone", note="scribbled")
    drift(project, 2)
    project.write("main.tf", ESTATE.replace('crate" "lone', 'crate" "solo').replace(".lone", ".solo"))
    project.nigari("state", "mv", "lab_crate.lone", "lab_crate.solo")
    assert estate.plan(MINIMAL).actions == {"lab_crate.solo": "update"}


def test_an_age_bounds_what_goes_unread(project, estate):
    assert estate.plan(MINIMAL, "-refresh-older-than=1h").read == []
    assert estate.plan(MINIMAL, "-refresh-older-than=1ms").read == ALL
    shutil.rmtree(estate.cache)
    assert "No reading of 5 objects is on record" in project.plan(MINIMAL).text
    assert len(estate.plan(MINIMAL, "-refresh-older-than=1h").read) == 5


def test_drift_follows_a_pending_move(project, estate):
    renamed = ESTATE.replace('crate" "lone', 'crate" "solo').replace(".lone", ".solo")
    project.write("main.tf", renamed + "moved {\nfrom = lab_crate.lone\nto = lab_crate.solo\n}")
    estate.tamper("lone", body="other")
    drift(project, 2)
    assert estate.plan(MINIMAL).actions == {"lab_crate.solo": "update"}


def test_an_older_state_is_not_taken_for_what_was_last_read(project, estate):
    older = project.read("terraform.tfstate")
    project.apply(RELEASE)
    project.write("terraform.tfstate", older)
    assert estate.plan(MINIMAL).actions == RELEASED


def test_drift_counts_once_the_configuration_sets_its_attribute(project, estate):
    weight = instances(project.state())["lab_crate.lone"]["weight"]
    estate.tamper("lone", weight=5)
    assert drift(project, 0) == []
    project.write("main.tf", ESTATE.replace('name = "lone"', f'name = "lone"\nweight = {weight}'))
    assert estate.plan(MINIMAL).actions == {"lab_crate.lone": "update"}


def test_a_new_region_shows_without_a_cache(project, estate):
    shutil.rmtree(estate.cache)
    project.write("main.tf", ESTATE.replace("east", "west"))
    assert list(estate.plan(MINIMAL).actions.values()) == ["create"] * len(ALL)


def test_a_new_environment_shows_after_an_ordinary_apply(project, estate):
    project.env["LAB_STAMP"] = "other"
    assert estate.plan(MINIMAL).read == ALL


def test_a_read_only_cache_has_no_readings(project, estate):
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    plan = [str(environment.nigari()), "plan", *QUIET, MINIMAL, "-refresh-older-than=1h"]
    unshare = ["--map-root-user", "--mount", "sh", "-c", script, str(estate.cache), *plan]
    assert "6 objects read" in project.run(environment.program("unshare"), *unshare).text


def test_an_archive_follows_its_source_file(project):
    project.write("source.txt", "one")
    arguments = 'type = "zip"\nsource_file = "source.txt"\noutput_path = "a.zip"'
    reader = 'resource "terraform_data" "b" { input = archive_file.a.output_sha256 }'
    project.write("main.tf", f'resource "archive_file" "a" {{\n{arguments}\n}}\n{reader}')
    project.init()
    project.apply()
    project.write("source.txt", "two")
    assert "1 to change" in project.plan(MINIMAL).text


def test_a_warning_is_never_lost_to_the_memory(project, depot):
    depot.configure(
        'variable "n" { default = "old-fashioned" }\nresource "lab_crate" "a" {\nname = "a"\nnote = var.n\n}'
    )
    project.apply()
    assert all("note is deprecated" in project.plan(MINIMAL).text for _ in range(2))


def test_a_cache_holds_no_secret_and_harm_to_it_costs_only_time(project, estate):
    estate.plan(MINIMAL)
    files = [path for path in estate.cache.rglob("*") if path.is_file()]
    assert len(files) > 1
    for path in files:
        assert path.stat().st_mode & 0o077 == 0
        for secret in ("s3cret", "lab_crate", project.state()["lineage"]):
            assert secret.encode() not in path.read_bytes() + bytes(path)
        if path.name != "key":
            path.write_bytes(path.read_bytes().replace(b"\xc4\x10", b"\xc4\x11", 1))
    for env in ({}, {"NIGARI_CACHE_KEY": "another"}, {"NIGARI_CACHE_DIR": str(files[0])}):
        project.env |= env
        planned = estate.plan(MINIMAL, RELEASE)
        assert (planned.actions, planned.planned) == (RELEASED, set(ALL)), env


def test_an_object_that_follows_the_clock_is_always_read(project):
    project.write("main.tf", 'resource "time_rotating" "a" { rotation_days = 1 }')
    project.init()
    project.apply()
    state = json.dumps(project.state())
    project.write("terraform.tfstate", re.sub(r'("rotation_rfc3339": ")\d{4}', r"\g<1>2001", state))
    assert "1 to add" in project.plan(MINIMAL).text


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["plan", "-refresh-older-than=1h"], "only with -minimal-refresh"),
        (["plan", MINIMAL, "-refresh-older-than=soon"], "soon"),
        (["plan", MINIMAL, "-refresh=false"], "-refresh=false"),
        (["refresh", MINIMAL], "read every object"),
        (["apply", MINIMAL, "test.tfplan"], "cannot change a saved plan"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(project, flags, words):
    project.write("main.tf", 'resource "terraform_data" "a" {}')
    project.plan("-out=test.tfplan")
    assert words in project.nigari(flags[0], *QUIET, *flags[1:], code=1).text
