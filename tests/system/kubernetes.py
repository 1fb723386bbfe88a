"""Helm, and a real Kubernetes API server on loopback. Run as a program, it installs them."""

import asyncio
import json
import secrets
import ssl
from pathlib import Path

from harness import environment, web
from harness.ports import free_port
from harness.processes import Processes
from harness.waiting import wait_until
from install_conda_packages import install_packages

PACKAGES = ["etcd=3.4.16", "kubernetes-helm=4.2.0", "kubernetes-server=1.34.3"]


def prefix() -> Path:
    return Path(environment.required("NIGARI_TOOLS")) / "kubernetes"


def program(name: str) -> Path:
    return prefix() / "bin" / name


def start_api_server(processes: Processes, credentials: Path) -> Path:
    """`credentials` is from `nigari cluster credentials`. Returns the path of a kubeconfig."""
    store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    etcd = [f"--{kind}-client-urls={store}" for kind in ("listen", "advertise")]
    processes.start("etcd", [program("etcd"), *etcd, f"--listen-peer-urls={peers}"])
    token, url = secrets.token_hex(16), f"https://127.0.0.1:{port}"
    (credentials / "users.csv").write_text(f"{token},test,test,system:masters\n")
    flags = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "service-cluster-ip-range": "10.0.0.0/24",
        "tls-cert-file": credentials / "cert.pem",
        "tls-private-key-file": credentials / "key.pem",
        "token-auth-file": credentials / "users.csv",
        "service-account-issuer": url,
        "service-account-key-file": credentials / "cert.pem",
        "service-account-signing-key-file": credentials / "key.pem",
    }
    processes.start("api", [program("kube-apiserver"), *(f"--{n}={v}" for n, v in flags.items())])
    trust = ssl.create_default_context(cafile=credentials / "ca.pem")
    for path in ("readyz", "api/v1/namespaces/default"):
        wait_until(web.answers(f"{url}/{path}", token, trust), f"{path} to answer")
    cluster = {"server": url, "certificate-authority": str(credentials / "ca.pem")}
    configuration = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (credentials / "kubeconfig").write_text(json.dumps(configuration))
    return credentials / "kubeconfig"


def main() -> None:
    recipe = prefix() / "recipe"
    if not recipe.exists() or recipe.read_text().split() != PACKAGES:
        print(f"Installing conda-forge packages into {prefix()}")
        asyncio.run(install_packages(PACKAGES, prefix(), prefix().with_name("downloads")))
        recipe.write_text(" ".join(PACKAGES))


if __name__ == "__main__":
    main()
