"""The Helm chart and the systemd units, which are validated but not run."""

import re
from pathlib import Path

from harness import environment
from harness.services.kubernetes import Kubernetes
from system import kubernetes

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = str(DEPLOY / "helm" / "nigari")


def test_the_api_server_accepts_the_chart(project, processes, tmp_path):
    project.env = {name: value for name, value in project.env.items() if not name.startswith("HELM_")}
    project.env["KUBECONFIG"] = str(Kubernetes(processes, tmp_path / "kubernetes").kubeconfig)
    project.env |= {f"HELM_{kind}_HOME": str(tmp_path / "helm") for kind in ("CACHE", "CONFIG", "DATA")}

    def helm(*args):
        return project.run(kubernetes.program("helm"), *args).stdout

    def install(release, *settings):
        helm("lint", "--strict", CHART, *settings)
        helm("install", release, CHART, *settings)
        return set(re.findall(r"^kind: (\w+)", helm("get", "manifest", release), re.MULTILINE))

    always = {"Service", "StatefulSet", "PodDisruptionBudget"}
    assert install("plain") == always | {"NetworkPolicy"}
    settings = "worker.autoscaling.enabled=true,valkey.enabled=false,worker.storageClassName=fast"
    variable = "worker.env[0].name=AWS_REGION,worker.env[0].value=eu-west-1"
    assert install("scaling", f"--set={settings},{variable}") == always | {"HorizontalPodAutoscaler"}


def test_systemd_verifies_the_units(project):
    for role in ("coordinator", "worker"):
        name = f"nigari-{role}.service"
        text = (DEPLOY / "systemd" / name).read_text()
        # The program has to exist.
        unit = project.write(name, text.replace("/usr/local/bin/nigari", str(environment.nigari())))
        said = project.run(environment.program("systemd-analyze"), "verify", str(unit)).text
        assert name not in said
