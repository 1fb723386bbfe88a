"""What is particular to the kubernetes backend. One test, since the API server is slow to start."""

import json

from harness.certificates import LEAF, Certificate
from harness.services.kubernetes import TOKEN, Kubernetes

BACKEND = """
terraform {
  backend "kubernetes" {
    secret_suffix = "net"
    %s
  }
}
output "a" { value = 1 }
"""


def test_logins_and_refusals(project, processes, tmp_path, start_cluster):
    server = Kubernetes(processes, tmp_path / "kube")
    folder = server.folder

    def init(arguments, code=0):
        project.write("main.tf", BACKEND % arguments)
        return project.init("-reconfigure", code=code).text

    def as_user(user, code=0):
        return init(f'config_path = "{server.write_kubeconfig("user", user)}"', code)

    assert "config_path" in init("", 1)
    assert "401" in as_user({"token": "wrong"}, 1)
    assert 'User "other"' in as_user({"token": TOKEN, "as": "other"}, 1)
    Certificate(folder / "nobody", LEAF, issuer=server.authority)
    assert 'User "nobody"' in as_user({"client-certificate": "nobody.pem", "client-key": "nobody.key"}, 1)
    assert '"gcp"' in as_user({"auth-provider": {"name": "gcp"}}, 1)
    (folder / "token").write_text(f"{TOKEN}\n")
    as_user({"tokenFile": "token", "exec": None})
    assert '"missing" not found' in init(f'config_path = "{server.kubeconfig}"\nnamespace = "missing"', 1)

    version = "client.authentication.k8s.io/v1beta1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "%s"}})
    (folder / "plugin").write_text(f"#!/bin/sh\nprintf '{answer}' \"$SECRET\"\n")
    (folder / "plugin").chmod(0o755)
    as_user(
        {"exec": {"apiVersion": version, "command": "./plugin", "env": [{"name": "SECRET", "value": TOKEN}]}}
    )

    contexts = (
        "current-context: other\r\ncontexts:\r\n- name: other\r\n  context: {cluster: test, user: none}\r\n"
    )
    first = project.write("first.yaml", f"\ufeff{contexts}users:\r\n- name: none\r\n  user: {{}}\r\n")
    merged = f'config_paths = ["absent", "{first}", "{server.kubeconfig}"]\n'
    assert "system:anonymous" in init(merged, 1)
    assert 'no context "third"' in init(merged + 'config_context = "third"', 1)
    block = (
        f'exec {{\napi_version = "{version}"\ncommand = "{folder}/plugin"\nenv = {{ SECRET = "{TOKEN}" }}\n}}'
    )
    init(merged + block)
    project.apply()
    assert project.outputs() == {"a": 1}

    start_cluster(workers=1, env=server.env)
    assert '"exec" names a program' in project.plan(code=1).text
    as_user({"token": TOKEN})
    assert "does not read the kubeconfig" in project.plan(code=1).text

    # The coordinator's own kubeconfig serves, and the client's namespace counts without being passed.
    project.env |= server.env | {"KUBE_NAMESPACE": "kube-public"}
    init("")
    assert project.outputs() == {}
    project.apply()
    assert project.outputs() == {"a": 1}

    # A coordinator that would find another server does not take that one's state for this one.
    project.env |= {"KUBE_HOST": server.url.replace("127.0.0.1", "localhost"), "KUBE_INSECURE": "true"}
    assert "The coordinator finds another state" in project.plan(code=1).text
    project.plan("-detailed-exitcode", "-pass-env=KUBE_HOST,KUBE_INSECURE")
