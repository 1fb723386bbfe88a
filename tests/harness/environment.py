"""The binaries under test, and an environment that reaches nothing of the user's."""

import os
import shutil
from pathlib import Path

Environment = dict[str, str]

CLOUD_PREFIXES = ("ACTIONS_ID_", "ARM_", "AWS_", "AZURE", "CONSUL_", "GOOGLE_", "IDENTITY_", "KUBE", "MSI_")
FOREIGN_PREFIXES = (*CLOUD_PREFIXES, "NIGARI_", "OTEL_", "PG", "TF_", "TOFU_")


def required(name: str) -> str:
    if name not in os.environ:
        raise RuntimeError(f"{name} is not set: run the tests through tests/run")
    return os.environ[name]


def program(name: str) -> Path:
    """A program on the PATH. A missing one fails the test; nothing is skipped."""
    found = shutil.which(name)
    if found is None:
        raise RuntimeError(f"cannot find {name}: run the tests through tests/run")
    return Path(found).absolute()


def nigari() -> Path:
    return program(required("NIGARI_BIN"))


def tofu() -> Path:
    return program("tofu")


def provider_mirror() -> Path:
    return Path(required("PROVIDER_MIRROR"))


def clean_environment() -> Environment:
    """Providers come from the mirror, AWS credentials are fake, and there is no proxy."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(FOREIGN_PREFIXES) and not name.upper().endswith("_PROXY")
    }
    return kept | {
        "TF_CLI_CONFIG_FILE": required("TF_CLI_CONFIG_FILE"),
        "NIGARI_PROVIDER_TRAITS": os.environ.get("NIGARI_PROVIDER_TRAITS", os.devnull),
        "NIGARI_CACHE_DIR": f"{required('NIGARI_TOOLS')}/cache",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
