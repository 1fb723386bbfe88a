"""A run's files on a cluster whose processes share no folder with the client."""

import json
import os
import zipfile

import pytest

from harness.environment import nigari, provider_mirror
from harness.holding import use_backend
from harness.moto import Moto
from harness.waiting import wait_until

CHAIN = """
    module "greeting" { source = "../modules/greeting" }
    resource "local_file" "page" {
      filename        = "out/page.txt"
      content         = module.greeting.text
      file_permission = "0640"
    }
    resource "terraform_data" "build" {
      provisioner "local-exec" { command = "./build ${local_file.page.filename}" }
    }
    data "archive_file" "site" {
      type        = "zip"
      source_dir  = "out"
      output_path = "site.zip"
      depends_on  = [terraform_data.build]
    }
    output "built" { value = file(terraform_data.build.id == "" ? "" : "out/built.txt") }
    output "same" { value = data.archive_file.site.output_sha256 == filesha256(data.archive_file.site.id == "" ? "" : "site.zip") }
    output "here" { value = [abspath(path.root), path.cwd] }
"""  # noqa: E501


@pytest.fixture
def cluster(start_cluster):
    return start_cluster(workers=2)


def provision(project, command):
    provisioner = f'provisioner "local-exec" {{ command = {json.dumps(command)} }}'
    project.write("main.tf", f'resource "terraform_data" "a" {{\n{provisioner}\n}}')


def latest(project):
    return project.nigari("runs", "list", "-json").json()[0]


def detach(project, command, *flags):
    provision(project, command)
    project.apply("-detach", *flags)
    wait_until(lambda: latest(project)["status"] == "succeeded", "the run to end")
    assert latest(project)["uncollected"]
    return latest(project)["id"]


def test_files_pass_between_providers_provisioners_functions_and_the_client(project, cluster):
    project.write("../modules/greeting/main.tf", 'output "text" { value = file("${path.module}/text") }')
    project.write("../modules/greeting/text", "hello")
    project.write("build", '#!/bin/sh\ntr a-z A-Z <"$1" >out/built.txt\nrm old\n').chmod(0o755)
    project.write("old", "")
    project.write("main.tf", CHAIN)
    project.init()
    project.apply()
    assert project.outputs() == {"built": "HELLO", "same": True, "here": [str(project.folder)] * 2}
    assert sorted(zipfile.ZipFile(project.folder / "site.zip").namelist()) == ["built.txt", "page.txt"]
    assert (project.folder / "out/page.txt").stat().st_mode & 0o777 == 0o640
    assert not (project.folder / "old").exists()
    project.plan("-detailed-exitcode")


def test_a_file_written_while_planning_is_there_when_the_saved_plan_is_applied(project, cluster):
    project.write("src/a", "a")
    project.write(
        "main.tf",
        """
        data "archive_file" "code" {
          type        = "zip"
          source_dir  = "src"
          output_path = "code.zip"
        }
        resource "terraform_data" "upload" {
          provisioner "local-exec" { command = "cp ${data.archive_file.code.output_path} uploaded.zip" }
        }
        """,
    )
    project.init()
    project.plan("-out=saved")
    project.apply("saved")
    assert zipfile.ZipFile(project.folder / "uploaded.zip").namelist() == ["a"]


def test_a_path_outside_the_bundle_names_the_flag_even_under_try(project, cluster):
    outside = project.write("../outside/note", "far")
    for path in ("../outside/note", outside):
        project.write("main.tf", f'output "note" {{ value = try(file("{path}"), "swallowed") }}')
        assert "-include" in project.plan(code=1).text
        project.apply("-include=../outside")
        assert project.outputs() == {"note": "far"}


def test_a_link_out_of_the_bundle_cannot_be_read_even_under_try(project, cluster):
    project.write("../outside/note", "far")
    project.write("main.tf", 'output "note" { value = try(file("link"), "swallowed") }')
    (project.folder / "link").symlink_to("../outside/note")
    assert f"-include={project.folder.parent}/outside/note" in project.plan(code=1).text
    project.apply("-include=../outside/note")
    assert project.outputs() == {"note": "far"}


def test_a_link_that_a_provisioner_makes_does_not_open_the_coordinators_disk(project, cluster):
    outside = project.write("../outside/note", "far")
    project.write(
        "main.tf",
        f"""
        resource "terraform_data" "link" {{
          provisioner "local-exec" {{ command = "ln -s {outside} link" }}
        }}
        output "note" {{ value = file(terraform_data.link.id == "" ? "" : "link") }}
        """,
    )
    assert "-include" in project.apply(code=1).text


def test_ignored_files_and_the_state_stay_at_home(project, cluster):
    project.write("main.tf", 'output "sent" { value = fileset(".", "**") }')
    project.write(".terraformignore", "*.key\n")
    project.write("keys/a.key", "")
    project.write(".git/config", "")
    for _ in range(2):
        project.apply()
    assert project.outputs() == {"sent": [".terraformignore", "main.tf"]}


def test_a_file_written_outside_the_bundle_is_named(project, cluster):
    command = "echo x >../beside"
    project.write(
        "main.tf",
        f'resource "terraform_data" "a" {{\n provisioner "local-exec" {{ command = "{command}" }}\n}}',
    )
    assert "did not come back" in project.apply().text
    assert not (project.folder.parent / "beside").exists()


def test_what_any_provider_writes_reaches_other_workers_and_the_client(project, cluster, tmp_path):
    other_namespace = tmp_path / "mirror/registry.opentofu.org/example"
    other_namespace.mkdir(parents=True)
    (other_namespace / "local").symlink_to(provider_mirror() / "registry.opentofu.org/hashicorp/local")
    project.write(
        "main.tf",
        """
        terraform {
          required_providers {
            local = { source = "example/local" }
          }
        }
        provider "local" { alias = "other" }
        resource "local_file" "first" {
          filename = "out/first"
          content  = "hello"
        }
        resource "local_file" "second" {
          provider = local.other
          filename = "out/second"
          source   = local_file.first.filename
        }
        output "read" { value = file(local_file.second.id == "" ? "" : "out/second") }
        """,
    )
    project.init(f"-plugin-dir={tmp_path}/mirror")
    project.apply()
    assert [project.read("out/first"), project.read("out/second"), project.outputs()["read"]] == ["hello"] * 3
    project.destroy()
    assert not list((project.folder / "out").iterdir())


def test_absolute_paths_lead_into_the_bundle_on_a_worker_with_its_own_disk(project, start_cluster, tmp_path):
    (tmp_path / "client").mkdir()
    project.folder = project.folder.rename(tmp_path / "client/root")
    disk = start_cluster(workers=0).add_worker_with_disk(tmp_path / "client")
    project.write("note", "hello")
    project.write(
        "main.tf",
        """
        resource "local_file" "copy" {
          filename = "${path.cwd}/copy"
          source   = abspath("note")
        }
        resource "local_file" "beside" {
          filename = abspath("../beside")
          content  = ""
        }
        resource "terraform_data" "upper" {
          provisioner "local-exec" {
            command     = "tr a-z A-Z <${local_file.copy.filename} >upper"
            working_dir = path.cwd
          }
        }
        """,
    )
    project.init()
    said = project.apply().text
    assert (project.read("copy"), project.read("upper")) == ("hello", "HELLO")
    assert "did not come back" in said
    assert f"{tmp_path}/client/beside" in said
    wait_until(lambda: not (disk / "root").exists(), "the worker to tidy its own disk")


@pytest.mark.parametrize("path", [".terraform/build/code.zip", "ignored/code.zip"])
def test_an_archive_in_an_ignored_folder_travels_with_its_saved_plan(project, cluster, path):
    project.write(".terraformignore", "ignored/\n")
    project.write(
        "main.tf",
        f"""
        data "archive_file" "code" {{
          type                    = "zip"
          source_content          = "a"
          source_content_filename = "a"
          output_path             = "{path}"
        }}
        resource "terraform_data" "upload" {{
          provisioner "local-exec" {{ command = "cp ${{data.archive_file.code.output_path}} uploaded.zip" }}
        }}
        """,
    )
    project.init()
    project.plan("-out=saved")
    project.apply("saved")
    assert zipfile.ZipFile(project.folder / "uploaded.zip").namelist() == ["a"]


def test_a_path_that_a_command_misses_is_named_and_can_be_included_once(project, cluster):
    project.write("../src/note", "far")
    provisioner = 'provisioner "local-exec" { command = "cat ../src/note" }'
    project.write("main.tf", f'resource "terraform_data" "a" {{\n{provisioner}\n}}')
    assert "-include=../src/note" in project.apply(code=1).text
    project.nigari("apply", "-auto-approve", env={"NIGARI_INCLUDE": "../src"})
    project.write("../nigari.toml", 'include = ["src"]')
    assert "far" in project.apply("-replace=terraform_data.a").text


def test_a_worker_that_may_not_mount_warns_of_an_absolute_path(project, start_cluster, processes):
    cluster = start_cluster(workers=0)
    script = 'echo 0 >/proc/sys/user/max_mnt_namespaces && exec "$0" worker -data-dir=.'
    processes.start("worker", ["unshare", "--map-root-user", "sh", "-c", script, nigari()], cluster.env)
    provisioner = 'provisioner "local-exec" { command = "touch ${path.cwd}/made" }'
    project.write("main.tf", f'resource "terraform_data" "a" {{\n{provisioner}\n}}')
    assert "allows it no mount namespace" in project.apply().text


@pytest.mark.parametrize("is_detached", [False, True])
def test_files_that_were_not_sent_are_not_lost(project, cluster, is_detached):
    project.write("variables.tf", 'variable "token" { ephemeral = true }')
    project.write(".terraformignore", "*.log\n*.zip\n*.key\n")
    unsent = ["deploy.log", "same.log", "code.zip", ".git/config", "build/a.key", "build/sent"]
    for name in unsent:
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text("old\n")
    secret = project.write("terraform.tfvars", 'token = "one"').read_text()
    command = (
        "mkdir .git; echo new | tee -a deploy.log code.zip .git/config terraform.tfvars;"
        "echo old >same.log; mv build moved"
    )
    if is_detached:
        said = project.nigari("runs", "attach", detach(project, command)).text
    else:
        provision(project, command)
        said = project.apply().text
    assert project.read("terraform.tfvars") == secret
    for name in ["deploy.log.nigari-old", ".git/config", "build/a.key", "moved/sent"]:
        assert project.read(name) == "old\n"
    for name in ["deploy.log", "code.zip", ".git/config.nigari-new", "terraform.tfvars.nigari-new"]:
        assert project.read(name) == "new\n"
    for words in ["deploy.log.nigari-old", "config.nigari-new", "tfvars.nigari-new", "are still here"]:
        assert words in said
    assert "code.zip:" not in said
    assert "same.log:" not in said

    provision(project, "test ! -e deploy.log.nigari-old && echo newer >>deploy.log")
    project.apply("-replace=terraform_data.a")
    assert [project.read(f"deploy.log{each}.nigari-old") for each in ("", ".2")] == ["old\n", "new\n"]


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_next_run_fetches_the_files_of_a_detached_one(project, start_cluster, processes, is_remote):
    if is_remote:
        use_backend(project, "s3", Moto(processes).arguments())
        project.init()
    start_cluster(workers=1)
    run = detach(project, "echo one >made")
    project.write("read.tf", 'output "made" { value = file("made") }')
    assert "Fetched the files" in project.plan().text
    assert project.read("made") == "one\n"
    (project.folder / "made").write_text("mine")
    project.nigari("runs", "attach", run)
    assert project.read("made") == "mine"
    assert not any(each["uncollected"] for each in project.nigari("runs", "list", "-json").json())


def test_files_that_wait_are_told_of_and_spare_newer_ones(project, cluster):
    project.write("../other/note", "")
    project.write("removed", "")
    run = detach(project, "echo one | tee made ../other/made; rm removed", "-include=../other")
    for command in (["state", "list"], ["plan"]):
        assert f"`nigari runs attach {run}` fetches them" in project.nigari(*command).text
    for name in ("made", "removed"):
        (project.folder / name).write_text("mine")
    assert "made.nigari-new" in project.nigari("runs", "attach", run).text
    assert [project.read("made"), project.read("removed")] == ["mine"] * 2
    assert [project.read("made.nigari-new"), project.read("../other/made")] == ["one\n"] * 2


@pytest.mark.parametrize("is_collected", [False, True])
def test_discarding_a_run_drops_the_files_that_wait(project, start_cluster, is_collected):
    start_cluster(workers=1)
    run = detach(project, "echo one >made")
    if is_collected:
        project.nigari("state", "list")
    assert "fetches them" not in project.nigari("runs", "discard", "-force", run).text
    assert not latest(project)["uncollected"]
    project.nigari("runs", "attach", run)
    assert "Fetched the files" not in project.plan().text
    assert not (project.folder / "made").exists()
    assert "left nothing" in project.nigari("runs", "discard", "-force", run, code=1).text


def test_links_stay_links_in_both_directions(project, cluster):
    project.write(".terraformignore", "hidden\n")
    for name in ("real/one", "hidden"):
        project.write(name, "old")
    links = {"file": "real/one", "folder": project.folder / "real", "chain": "folder/one", "copy": "hidden"}
    for name, target in (links | {"real/up": ".."}).items():
        (project.folder / name).symlink_to(target)
    provision(
        project,
        "set -e; echo new | tee file folder/two copy; cmp real/two chain; ln -s $PWD/real/two absolute;"
        "mkdir venv; ln -s /bin/sh venv/sh",
    )
    project.apply()
    assert [project.read(name) for name in ("real/one", "real/two", "hidden", "absolute")] == ["new\n"] * 4
    assert all((project.folder / name).is_symlink() for name in [*links, "absolute"])

    provision(project, "ln -s /bin/sh venv/sh")
    assert "venv/sh: -include=" in project.apply("-replace=terraform_data.a").text
    assert [each.name for each in (project.folder / "venv").iterdir()] == ["sh"]


def test_files_keep_their_times_on_the_way_to_a_worker(project, cluster):
    time = 1_600_000_000_123_456_789
    os.utime(project.write("source", ""), ns=(time, time))
    provision(project, "date -r source +%s%N >time")
    project.apply()
    assert int(project.read("time")) == time
