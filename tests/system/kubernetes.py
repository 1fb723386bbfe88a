"""Helm and Prometheus. Run as a program, this installs them."""

import asyncio
from pathlib import Path

from harness import environment
from install_conda_packages import install_packages

PACKAGES = ["kubernetes-helm=4.2.0", "prometheus=2.34.0"]


def prefix() -> Path:
    return Path(environment.required("NIGARI_TOOLS")) / "kubernetes"


def program(name: str) -> Path:
    return prefix() / "bin" / name


def main() -> None:
    recipe = prefix() / "recipe"
    if not recipe.exists() or recipe.read_text().split() != PACKAGES:
        print(f"Installing conda-forge packages into {prefix()}")
        asyncio.run(install_packages(PACKAGES, prefix(), prefix().with_name("downloads")))
        recipe.write_text(" ".join(PACKAGES))


if __name__ == "__main__":
    main()
