"""A real Kubernetes API server on loopback, with its etcd."""

import json
import ssl
from pathlib import Path

from harness import environment, web
from harness.certificates import AUTHORITY, LEAF, Certificate
from harness.ports import free_port
from harness.processes import Processes
from harness.waiting import wait_until

TOKEN = "made-up"


class Kubernetes:
    """`TOKEN` may do everything. A certificate of `authority`'s names a user, who may do nothing."""

    def __init__(self, processes: Processes, folder: Path) -> None:
        store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
        etcd = [f"--{kind}-client-urls={store}" for kind in ("listen", "advertise")]
        processes.start("etcd", [environment.program("etcd"), *etcd, f"--listen-peer-urls={peers}"])
        folder.mkdir(parents=True)
        self.url, self.folder = f"https://127.0.0.1:{port}", folder
        self.authority = Certificate(folder / "authority", AUTHORITY)
        own = Certificate(folder / "server", LEAF, issuer=self.authority)
        (folder / "users.csv").write_text(f"{TOKEN},test,test,system:masters\n")
        flags = {
            "etcd-servers": store,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": port,
            "service-cluster-ip-range": "10.0.0.0/24",
            "tls-cert-file": own.path,
            "tls-private-key-file": own.key,
            "client-ca-file": self.authority.path,
            "token-auth-file": folder / "users.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": self.url,
            "service-account-key-file": own.path,
            "service-account-signing-key-file": own.key,
        }
        processes.start(
            "api", [environment.program("kube-apiserver"), *(f"--{n}={v}" for n, v in flags.items())]
        )
        self.trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.trust.load_verify_locations(self.authority.path)
        for path in ("readyz", "api/v1/namespaces/default"):
            wait_until(web.answers(f"{self.url}/{path}", TOKEN, self.trust), f"{path} to answer")
        self.kubeconfig = self.write_kubeconfig("kubeconfig", {"token": TOKEN})
        self.env = {"KUBE_CONFIG_PATH": str(self.kubeconfig)}

    def write_kubeconfig(self, name: str, user: dict[str, object]) -> Path:
        cluster = {"server": self.url, "certificate-authority": self.authority.path.name}
        configuration = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / name).write_text(json.dumps(configuration))
        return self.folder / name
