"""`init` and `get` install modules from folders, registries, git and archives."""

import json
import shutil
from collections.abc import Callable

import pytest

from harness import environment
from harness.loopback import Reply
from harness.project import Project
from harness.registry import Registry, tarball_of, zip_of

MANIFEST = ".terraform/modules/modules.json"


def says(text: str) -> str:
    return f'output "says" {{ value = "{text}" }}\n'


def call(source: str, version: str | None = None, name: str = "m") -> str:
    pinned = f'version = "{version}"\n' if version else ""
    return f'module "{name}" {{\nsource = "{source}"\n{pinned}}}\n'


def said(project: Project, source: str, *flags: str, version: str | None = None) -> str:
    project.write("main.tf", call(source, version) + says("${module.m.says}"))
    project.init(*flags)
    project.apply()
    return str(project.outputs()["says"])


def test_the_manifest_is_the_one_that_tofu_writes(project: Project, registry: Registry) -> None:
    for version in ["1.0.0", "1.2.0", "2.0.0"]:
        registry.add_module("net", version, {"main.tf": "", "a/main.tf": call("../b"), "b/main.tf": ""})
    registry.pages["/plain.zip"] = Reply(200, zip_of({"inner/main.tf": ""}))
    project.write("real/m/main.tf", call("../n"))
    project.write("real/n/main.tf", "")
    (project.folder / "linked").symlink_to("real/m")
    net = f"{registry.host}/acme/net/any"
    calls = [
        call(net, "~> 1.0", "whole"),
        call(f"{net}//a", "~> 1.0", "part"),
        call(f"{registry.url}/plain.zip//inner", name="archive"),
        call("./linked/", name="local"),
    ]
    project.write("main.tf", "".join(calls))
    project.tofu("init")
    theirs = json.loads(project.read(MANIFEST))
    project.plan()
    shutil.rmtree(project.folder / ".terraform")
    registry.requests.clear()

    project.init()
    assert json.loads(project.read(MANIFEST)) == theirs
    assert len(registry.downloads()) == 2
    project.tofu("plan")


def test_an_installed_version_is_kept_while_it_is_allowed(project: Project, registry: Registry) -> None:
    source = f"{registry.host}/acme/net/any"
    registry.add_module("net", "1.0.0", {"main.tf": says("one")})
    assert said(project, source, version=">= 1") == "one"
    registry.add_module("net", "2.0.0", {"main.tf": says("two")})
    assert said(project, source, version=">= 1") == "one"
    assert said(project, source, "-upgrade", version=">= 1") == "two"
    project.write("main.tf", call(source, "< 2"))
    assert "nigari init" in project.plan(code=1).stderr
    project.nigari("get")
    project.plan()


def test_git_references_and_subdirectories(project: Project, new_project: Callable[[str], Project]) -> None:
    repository = new_project("repository")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in [["init"], ["add", "."], ["commit", "-m", "One"], ["tag", "v1"]]:
        repository.write("sub/main.tf", says("tagged"))
        repository.run(environment.program("git"), *identity, *step)
    repository.write("sub/main.tf", says("latest"))
    repository.run(environment.program("git"), *identity, "commit", "-am", "Two")

    source = f"git::file://{repository.folder}//sub"
    assert said(project, f"{source}?ref=v1") == "tagged"
    assert said(project, source) == "latest"
    assert said(project, f"{source}?ref=v1&depth=1") == "tagged"
    for query, cause in [("ref=absent", "absent"), ("ref=--orphan=x", "ref parameter")]:
        project.write("main.tf", call(f"{source}?{query}"))
        assert cause in project.init(code=1).stderr


def test_a_page_can_refer_to_an_archive(project: Project, registry: Registry) -> None:
    registry.pages["/blob"] = Reply(200, tarball_of({"repo-1a2b/main.tf": says("found")}))
    page = f'<html><meta name="terraform-get" content="{registry.url}/blob//*?archive=tar.gz"></html>'
    registry.pages["/module"] = Reply(200, page.encode())
    assert said(project, f"{registry.url}/module") == "found"


@pytest.mark.parametrize(
    ("files", "links"),
    [
        ({"../outside": ""}, {}),
        ({"main.tf": ""}, {"up": ".."}),
        ({"main.tf": ""}, {"here": ".", "up": "here/.."}),
        ({"main.tf": call("../../../mine")}, {}),
    ],
)
def test_a_package_cannot_reach_outside_its_folder(
    project: Project, registry: Registry, files: dict[str, str], links: dict[str, str]
) -> None:
    registry.pages["/m.tar.gz"] = Reply(200, tarball_of(files, links))
    project.write("mine/main.tf", "")
    project.write("main.tf", call(f"{registry.url}/m.tar.gz"))
    assert "leads out" in " ".join(project.init(code=1).stderr.split())
    assert not list(project.folder.rglob("outside"))


def test_an_archive_must_match_the_checksum_in_its_address(project: Project, registry: Registry) -> None:
    registry.pages["/m.zip"] = Reply(200, zip_of({"main.tf": ""}))
    project.write("main.tf", call(f"{registry.url}/m.zip?checksum=sha256:{'0' * 64}"))
    assert "checksum" in project.init(code=1).stderr
    assert not (project.folder / ".terraform/modules/m").exists()


def test_other_source_types_are_refused_by_name(project: Project, registry: Registry) -> None:
    project.write("main.tf", call(f"hg::{registry.url}/repository"))
    assert "hg is not supported" in project.init(code=1).stderr
