"""A run's files on a cluster whose processes share no folder with the client."""

import zipfile

import pytest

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
