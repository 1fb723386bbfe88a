"""Installs the listed conda-forge packages, and lays their providers out as a filesystem mirror."""

import asyncio
import json
import os
import shutil
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

# Only these reach the PATH, so that the packages' own openssl, tput and the like shadow nothing.
PROGRAMS = [
    "tofu",
    "valkey-server",
    "valkey-cli",
    "initdb",
    "pg_ctl",
    "pg_isready",
    "postgres",
    "psql",
    "ssh-keygen",
    "sshd",
    "actionlint",
    "consul",
    "etcd",
    "kube-apiserver",
    "terragrunt",
    "vault",
]

# OpenTofu and Terraform expand "hashicorp/null" to different hosts, so the mirror answers for both.
PROVIDER_HOSTS = ("registry.opentofu.org", "registry.terraform.io")


async def install_packages(specs: list[str], prefix: Path, cache: Path) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=cache, show_progress=sys.stderr.isatty())


def link_programs(prefix: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in PROGRAMS:
        (folder / name).symlink_to((prefix / "bin" / name).resolve(strict=True))


def write_mirror(prefix: Path, mirror: Path, configuration: Path) -> None:
    shutil.rmtree(mirror, ignore_errors=True)
    for host in PROVIDER_HOSTS:
        shutil.copytree(prefix / "plugins" / "registry.terraform.io", mirror / host, copy_function=os.link)
    configuration.write_text(
        f"provider_installation {{\n  filesystem_mirror {{\n    path = {json.dumps(str(mirror))}\n  }}\n}}\n"
    )


def main() -> None:
    packages, tools = (Path(argument).resolve() for argument in sys.argv[1:])
    prefix = tools / "conda"
    asyncio.run(install_packages(packages.read_text().split(), prefix, tools / "downloads"))
    link_programs(prefix, tools / "bin")
    write_mirror(prefix, tools / "mirror", tools / "cli.tfrc")


if __name__ == "__main__":
    main()
