"""`init` installs providers from registries and mirrors, and shares a directory with OpenTofu."""

import hashlib
import shutil
from pathlib import Path

import pytest

from harness import environment
from harness.loopback import Reply
from harness.openpgp import SigningKey
from harness.project import Project
from harness.registry import PLATFORM, Registry, as_json, zip_of

LOCK = ".terraform.lock.hcl"


def require(project: Project, host: str, **versions: str) -> None:
    entries = "".join(
        f'{name} = {{ source = "{host}/acme/{name}", version = "{version}" }}\n'
        for name, version in versions.items()
    )
    project.write("main.tf", f"terraform {{\nrequired_providers {{\n{entries}}}\n}}\n")


def installed(project: Project) -> list[str]:
    packages = project.folder.glob(f".terraform/providers/*/*/*/*/{PLATFORM}")
    return sorted(file.name for package in packages for file in package.glob("terraform-provider-*"))


def uninstall(project: Project) -> None:
    shutil.rmtree(project.folder / ".terraform")


def test_the_lock_file_is_the_one_that_tofu_writes(project: Project, registry: Registry) -> None:
    for version in ["1.0.0", "1.10.0", "1.9.0", "1.11.0-rc1", "2.0.0"]:
        registry.add_provider("a", version)
    registry.add_provider("b", "0.1.0")
    require(project, registry.host, a="~> 1.0, != 1.2", b=">= 0.1")
    project.tofu("init")
    theirs = project.read(LOCK)
    uninstall(project)
    (project.folder / LOCK).unlink()

    assert registry.key.id in project.init().stdout
    assert project.read(LOCK) == theirs
    assert installed(project) == ["terraform-provider-a_v1.10.0", "terraform-provider-b_v0.1.0"]

    registry.requests.clear()
    project.init()
    assert not registry.requests
    project.tofu("init")
    assert not registry.downloads()


def test_a_locked_version_is_kept_until_an_upgrade(project: Project, registry: Registry) -> None:
    registry.add_provider("a", "1.0.0")
    require(project, registry.host, a=">= 1")
    project.init()
    registry.add_provider("a", "1.1.0")
    uninstall(project)
    project.init()
    assert installed(project) == ["terraform-provider-a_v1.0.0"]

    require(project, registry.host, a=">= 1.1")
    assert "-upgrade" in project.init(code=1).stderr
    assert "-upgrade" in project.plan(code=1).stderr
    project.init("-upgrade")
    assert 'version     = "1.1.0"' in project.read(LOCK)


def test_a_read_only_lock_file_is_never_written(project: Project, registry: Registry) -> None:
    registry.add_provider("a", "1.0.0")
    registry.add_provider("b", "1.0.0")
    require(project, registry.host, a="1.0.0")
    project.init()
    before = project.read(LOCK)
    require(project, registry.host, a=">= 1")
    project.init("-lockfile=readonly")
    require(project, registry.host, a="1.0.0", b="1.0.0")
    assert "readonly" in project.init("-lockfile=readonly", code=1).stderr
    assert project.read(LOCK) == before


@pytest.mark.parametrize("fault", ["archive", "checksums", "signer", "escape"])
def test_a_package_that_cannot_be_trusted_is_refused(
    project: Project, registry: Registry, fault: str
) -> None:
    escaping = zip_of({"terraform-provider-a": "", "../outside": ""})
    archive = registry.add_provider("a", "1.0.0", escaping if fault == "escape" else None)
    sums = "/files/terraform-provider-a_1.0.0_SHA256SUMS"
    registry.pages |= {
        "archive": {archive: Reply(200, zip_of({"terraform-provider-a": "other"}))},
        "checksums": {sums: Reply(200, registry.pages[sums].body + b"\n")},
        "signer": {f"{sums}.sig": Reply(200, SigningKey().sign(registry.pages[sums].body))},
        "escape": {},
    }[fault]
    require(project, registry.host, a="1.0.0")

    cause = {"archive": "checksum", "escape": "outside"}.get(fault, "signature")
    assert cause in project.init(code=1).stderr
    assert not installed(project)
    assert not (project.folder / LOCK).exists()
    assert not list(project.folder.rglob("outside"))


def test_a_release_that_changed_after_it_was_locked_is_refused(project: Project, registry: Registry) -> None:
    registry.add_provider("a", "1.0.0")
    require(project, registry.host, a="1.0.0")
    project.init()
    uninstall(project)
    registry.add_provider("a", "1.0.0", zip_of({"terraform-provider-a": "replaced"}))
    assert LOCK in project.init(code=1).stderr
    assert not installed(project)


def test_a_provider_that_changed_on_disk_is_not_run(project: Project, registry: Registry) -> None:
    registry.add_provider("a", "1.0.0")
    require(project, registry.host, a="1.0.0")
    project.init()
    binary = next(project.folder.rglob("terraform-provider-a_*"))
    binary.write_text("changed")
    assert "checksum" in project.plan(code=1).stderr
    project.init()
    assert binary.read_text() == "1.0.0"


def test_failed_and_cut_downloads_are_tried_again(project: Project, registry: Registry) -> None:
    archive = registry.add_provider("a", "1.0.0")
    cut = Reply(200, b"PK", {"Content-Length": "100", "Connection": "close"})
    registry.first[archive] = [Reply(503), cut]
    require(project, registry.host, a="1.0.0")
    project.init()
    assert len(registry.downloads()) == 3


def test_a_token_goes_to_the_registry_and_not_to_downloads(project: Project, registry: Registry) -> None:
    registry.add_provider("a", "1.0.0")
    registry.token = "s3cret"
    require(project, registry.host, a="1.0.0")
    assert "TF_TOKEN_" in project.init(code=1).stderr
    project.write(
        "cli.tfrc", project.read("cli.tfrc") + f'credentials "{registry.host}" {{ token = "s3cret" }}'
    )
    project.init()
    assert [request.headers["Authorization"] for request in registry.downloads()] == [None]


def test_a_host_block_and_a_token_from_the_environment(project: Project, registry: Registry) -> None:
    registry.add_provider("a", "1.0.0")
    registry.token = "s3cret"
    services = f'"providers.v1" = "{registry.url}/v1/providers/"'
    project.write("cli.tfrc", f'host "my-host.invalid" {{ services = {{ {services} }} }}')
    require(project, "my-host.invalid", a="1.0.0")
    project.nigari("init", env={"TF_TOKEN_my__host_invalid": "s3cret"})
    assert installed(project) == ["terraform-provider-a_v1.0.0"]


def test_the_plugin_cache_saves_a_download(project: Project, registry: Registry, tmp_path: Path) -> None:
    registry.add_provider("a", "1.0.0")
    require(project, registry.host, a="1.0.0")
    project.env["TF_PLUGIN_CACHE_DIR"] = str(tmp_path / "cache")
    for initialise in [project.init, project.init, lambda: project.tofu("init")]:
        initialise()
        assert installed(project) == ["terraform-provider-a_v1.0.0"]
        uninstall(project)
    assert len(registry.downloads()) == 1


def test_a_network_mirror_and_its_checksums(project: Project, registry: Registry) -> None:
    archive = registry.add_provider("a", "1.0.0")
    base = "/mirror/origin.invalid/acme/a"
    registry.pages[f"{base}/index.json"] = as_json({"versions": {"1.0.0": {}}})
    project.write(
        "cli.tfrc", f'provider_installation {{ network_mirror {{ url = "{registry.url}/mirror/" }} }}'
    )
    require(project, "origin.invalid", a="1.0.0")
    for checksum, code in [("0" * 64, 1), (hashlib.sha256(registry.pages[archive].body).hexdigest(), 0)]:
        listed = {PLATFORM: {"url": archive, "hashes": [f"zh:{checksum}"]}}
        registry.pages[f"{base}/1.0.0.json"] = as_json({"archives": listed})
        project.init(code=code)
    assert installed(project) == ["terraform-provider-a_v1.0.0"]


def test_a_packed_mirror_given_as_a_plugin_directory(project: Project) -> None:
    name = f"vendor/origin.invalid/acme/a/terraform-provider-a_1.0.0_{PLATFORM}.zip"
    project.write(name, "").write_bytes(zip_of({"terraform-provider-a_v1.0.0": ""}))
    require(project, "origin.invalid", a="1.0.0")
    project.init("-plugin-dir=vendor")
    assert installed(project) == ["terraform-provider-a_v1.0.0"]


def test_a_development_override_needs_no_lock(project: Project) -> None:
    build = next(environment.provider_mirror().glob(f"registry.opentofu.org/hashicorp/null/*/{PLATFORM}"))
    settings = f'provider_installation {{\n dev_overrides {{ "hashicorp/null" = "{build}" }}\n}}'
    project.env["TF_CLI_CONFIG_FILE"] = str(project.write("cli.tfrc", settings))
    project.write("main.tf", 'resource "null_resource" "a" {}')
    project.init()
    project.apply()
    assert not (project.folder / LOCK).exists()
    assert project.state()["resources"][0]["name"] == "a"


def test_a_provider_that_only_the_state_needs_is_installed(project: Project) -> None:
    project.write("main.tf", 'resource "null_resource" "a" {}')
    project.init()
    project.apply()
    project.write("main.tf", "")
    uninstall(project)
    (project.folder / LOCK).unlink()
    project.init()
    assert "hashicorp/null" in project.nigari("providers").stdout
    project.apply()
    assert project.state()["resources"] == []


def test_a_state_that_terraform_made_keeps_its_addresses(project: Project) -> None:
    project.write("main.tf", 'resource "null_resource" "a" { count = 1 }')
    project.init()
    project.apply()
    state = project.read("terraform.tfstate")
    project.write("terraform.tfstate", state.replace("registry.opentofu.org", "registry.terraform.io"))
    uninstall(project)
    (project.folder / LOCK).unlink()
    (project.folder / "vendor").mkdir()
    packages = environment.provider_mirror() / "registry.opentofu.org"
    (project.folder / "vendor/registry.terraform.io").symlink_to(packages)

    project.init("-plugin-dir=vendor")
    project.plan("-detailed-exitcode")
    project.write("main.tf", 'resource "null_resource" "a" { count = 2 }')
    project.apply()
    for name in [LOCK, "terraform.tfstate"]:
        assert "registry.terraform.io/hashicorp/null" in project.read(name)
        assert "opentofu.org" not in project.read(name)


def test_a_credentials_helper_is_asked_for_a_token(project: Project, registry: Registry) -> None:
    registry.add_provider("a", "1.0.0")
    registry.token = f"flag get {registry.host}"
    script = '#!/bin/sh\necho "{\\"token\\": \\"$*\\"}"\n'
    project.write("home/.terraform.d/plugins/terraform-credentials-vault", script).chmod(0o755)
    project.write("cli.tfrc", project.read("cli.tfrc") + 'credentials_helper "vault" { args = ["flag"] }')
    require(project, registry.host, a="1.0.0")
    project.nigari("init", env={"HOME": str(project.folder / "home")})
    assert installed(project) == ["terraform-provider-a_v1.0.0"]


def test_providers_lock_writes_what_tofu_writes(project: Project, registry: Registry) -> None:
    for name in "ab":
        registry.add_provider(name, "1.0.0")
    require(project, registry.host, a=">= 1", b=">= 1")
    both = [f"-platform={PLATFORM}", "-platform=plan9_arm"]
    locks = []
    for tool in (project.tofu, project.nigari):
        (project.folder / LOCK).unlink(missing_ok=True)
        tool("providers", "lock")
        tool("providers", "lock", *both, f"{registry.host}/acme/b")
        locks.append(project.read(LOCK))
    assert locks[0] == locks[1]
    assert locks[0].count("h1:") == 3
    assert not installed(project)

    registry.add_provider("a", "1.1.0")
    assert "already has" in project.nigari("providers", "lock").stdout
    assert (
        "for aix_ppc64 was not found"
        in project.nigari("providers", "lock", "-platform=aix_ppc64", code=1).text
    )
    assert "does not need" in project.nigari("providers", "lock", "acme/other", code=1).text
    assert project.read(LOCK) == locks[0]


def test_providers_mirror_makes_the_mirror_that_tofu_makes(project: Project, registry: Registry) -> None:
    def content(folder: Path) -> dict[Path, bytes]:
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    require(project, registry.host, a=">= 1")
    for version in ["1.0.0", "1.1.0"]:
        path = registry.add_provider("a", version, zip_of({"terraform-provider-a": version, "folder/": ""}))
        for tool, folder in [(project.tofu, "theirs"), (project.nigari, "ours")]:
            tool("providers", "mirror", f"-platform={PLATFORM}", "-platform=plan9_arm", folder)
    mirror = content(project.folder / "ours")
    assert mirror == content(project.folder / "theirs")
    assert len(mirror) == 7

    registry.pages |= {f"/mirror/{name}": Reply(200, data) for name, data in mirror.items()}
    locks = []
    for flag in ["-fs-mirror=ours", f"-net-mirror={registry.url}/mirror/"]:
        (project.folder / LOCK).unlink(missing_ok=True)
        project.nigari("providers", "lock", flag)
        locks.append(project.read(LOCK))
    assert locks[0] == locks[1]
    project.init()

    registry.pages[path] = Reply(200, zip_of({"terraform-provider-a": "altered"}))
    assert "cannot be trusted" in project.nigari("providers", "mirror", "ours", code=1).text
    assert content(project.folder / "ours") == mirror


@pytest.mark.parametrize(("lifetime", "code"), [(1000, 1), (2_000_000_000, 0)])
def test_an_expired_key_is_refused_only_on_request(
    project: Project, registry: Registry, lifetime: int, code: int
) -> None:
    registry.key = SigningKey(lifetime)
    registry.add_provider("a", "1.0.0")
    require(project, registry.host, a="1.0.0")
    for tool in (project.tofu, project.nigari):
        tool("providers", "lock", env={"OPENTOFU_ENFORCE_GPG_EXPIRATION": "true"}, code=code)
    assert ("has expired" in project.init().stdout) == bool(code)
