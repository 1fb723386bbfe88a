"""A run's files on a cluster whose processes share no folder with the client."""

import zipfile

import pytest

from harness.environment import nigari, provider_mirror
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


def test_a_link_out_of_the_bundle_is_refused(project, cluster):
    project.write("../outside/note", "far")
    project.write("main.tf", 'output "note" { value = file("link") }')
    (project.folder / "link").symlink_to("../outside/note")
    assert "leaves the bundle" in project.plan(code=1).text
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
