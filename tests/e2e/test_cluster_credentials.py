"""Whose credentials a run on a cluster has, and what it leaves behind."""

import socket

import pytest

from harness.environment import provider_mirror
from harness.holding import use_backend
from harness.moto import Moto


@pytest.fixture
def cluster(start_cluster, project):
    cluster = start_cluster(workers=1, env={"AWS_PROFILE": "the-workers"})
    del project.env["NIGARI_PASS_ENV"]
    return cluster


def provision(project, command, more=""):
    provisioner = f'provisioner "local-exec" {{ command = "{command}" }}'
    project.write("main.tf", f'resource "terraform_data" "a" {{\n{provisioner}\n}}\n{more}')


def test_credentials_that_stay_behind_are_named_until_the_user_decides(project, cluster):
    project.env["AWS_PROFILE"] = "the-clients"
    provision(project, "echo $AWS_PROFILE >account")
    for flags, warns, account in [
        ([], True, "the-workers"),
        (["-pass-env=!AWS_*"], False, "the-workers"),
        (["-pass-env=AWS_*"], False, "the-clients"),
    ]:
        said = project.apply("-replace=terraform_data.a", *flags).text
        assert ("AWS_PROFILE" in said and "-pass-env=" in said) == warns
        assert "the-clients" not in said
        assert project.read("account") == f"{account}\n"
    assert "AWS_PROFILE" in project.apply("-detach").stderr
    project.nigari("runs", "attach")
    project.write("main.tf", 'resource "terraform_data" "a" {}')
    assert "-pass-env" not in project.plan().text


def test_an_error_names_the_machine_that_lacked_credentials(project, cluster, lab):
    project.env["NIGARI_PASS_ENV"] = "!AWS_*"
    worker = f"the worker {socket.gethostname()}:{cluster.workers[0].pid}"
    lab.configure('provider "lab" { region = "nowhere" }\nresource "lab_thing" "a" { name = "a" }')
    said = project.plan(code=1).text
    assert worker in said
    assert "-pass-env" in said
    provision(project, "echo Unable to locate credentials; false")
    assert worker in project.apply(code=1).text
    provision(project, "false")
    assert "-pass-env" not in project.apply(code=1).text


def test_files_of_ephemeral_values_are_not_sent(project, cluster):
    project.write(
        "main.tf",
        """
        variable "token" { ephemeral = true }
        variable "size" {}
        output "sent" { value = fileset(".", "*") }
        """,
    )
    project.write("terraform.tfvars", 'token = "one"')
    project.write("unused.tfvars.json", '{"token": "two"}')
    project.write("values", 'token = "three"')
    project.write("plain.tfvars", "size = 1")
    project.apply("-var-file=values", "-var-file=plain.tfvars")
    assert project.outputs() == {"sent": ["main.tf", "plain.tfvars"]}


def test_an_error_of_the_backend_names_the_coordinator(project, start_cluster, processes):
    use_backend(project, "s3", Moto(processes).arguments())
    project.init()
    cluster = start_cluster(workers=1, env={"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""})
    said = project.plan(code=1).text
    assert f"The coordinator at http://127.0.0.1:{cluster.ports[0]}" in said
    assert "-pass-env" in said
    project.plan("-pass-env=AWS_*")


def test_a_variable_that_other_tools_use_counts_only_where_it_is_read(project, cluster, tmp_path):
    mirror = tmp_path / "mirror/registry.opentofu.org/example/github"
    (binary,) = sorted(provider_mirror().glob("*/hashicorp/local/*/*/terraform-provider-*"))[-1:]
    renamed = mirror.joinpath(*binary.parts[-3:-1], "terraform-provider-github")
    renamed.parent.mkdir(parents=True)
    renamed.symlink_to(binary)
    project.env |= {"GITHUB_TOKEN": "one", "PGPASSWORD": "two", "AWS_REGION": "three"}
    provision(project, "true")
    assert "GITHUB_TOKEN" not in project.plan().text
    required = 'required_providers {\n local = { source = "example/github" }\n}'
    data = 'data "local_file" "a" { filename = "main.tf" }'
    provision(project, "true", f"terraform {{\n{required}\n}}\n{data}")
    project.init(f"-plugin-dir={tmp_path}/mirror")
    said = project.plan().text
    assert "GITHUB_TOKEN" in said
    assert "PGPASSWORD" not in said
    assert "AWS_REGION" not in said


def test_the_words_of_many_clouds_get_the_hint(project, cluster):
    project.env["NIGARI_PASS_ENV"] = "!AWS_*"
    for words in [
        "InvalidClientTokenId",
        "Permission denied on resource project a",
        "no vault token set on Client",
        "invalid configuration: no configuration has been provided",
    ]:
        provision(project, f"echo {words}; false")
        assert "-pass-env" in project.apply(code=1).text
