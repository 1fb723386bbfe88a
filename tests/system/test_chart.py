"""The Helm chart, on a real API server. No pod runs, but a coordinator does with a pod's arguments."""

import json
import re
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import environment, web
from harness.ports import free_port
from harness.services.kubernetes import TOKEN, Kubernetes
from harness.waiting import wait_until
from system import kubernetes

CHART = str(Path(__file__).parents[2] / "deploy" / "helm" / "nigari")
EVERYTHING = f"--values={Path(__file__).with_name('everything.yaml')}"
# Stands in for the Prometheus operator's, and accepts any content.
MONITORS = {
    "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
    "spec": {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"plural": "servicemonitors", "kind": "ServiceMonitor"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                },
            }
        ],
    },
}


@pytest.fixture
def helm(project, tmp_path):
    project.env = {name: value for name, value in project.env.items() if not name.startswith("HELM_")}
    project.env |= {f"HELM_{kind}_HOME": str(tmp_path / "helm") for kind in ("CACHE", "CONFIG", "DATA")}
    project.env["KUBECONFIG"] = str(tmp_path / "kubernetes" / "kubeconfig")
    return lambda *args, code=0: project.run(kubernetes.program("helm"), *args, code=code)


def test_the_api_server_accepts_the_chart(helm, processes, tmp_path):
    api = Kubernetes(processes, tmp_path / "kubernetes")
    definitions = f"{api.url}/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    assert web.post(definitions, TOKEN, MONITORS, trust=api.trust)[0] == 201

    def install(release, *settings):
        helm("lint", "--strict", CHART, *settings)
        helm("install", release, CHART, *settings)
        return set(re.findall(r"^kind: (\w+)", helm("get", "manifest", release).stdout, re.MULTILINE))

    def objects(group, kind):
        url = f"{api.url}/{group}/v1/namespaces/default/{kind}?labelSelector=team%3Dplatform"
        items = json.loads(web.get(url, TOKEN, api.trust)[1])["items"]
        return {item["metadata"]["name"].removeprefix("all-"): item["spec"] for item in items}

    always = {"Service", "StatefulSet", "PodDisruptionBudget"}
    assert install("plain") == always | {"NetworkPolicy"}
    settings = "worker.autoscaling.enabled=true,valkey.enabled=false,worker.storageClassName=fast"
    variable = "worker.env[0].name=AWS_REGION,worker.env[0].value=eu-west-1"
    assert install("scaling", f"--set={settings},{variable}") == always | {"HorizontalPodAutoscaler"}
    assert install("all", EVERYTHING) >= {"Ingress", "ServiceMonitor"}

    sets = objects("apis/apps", "statefulsets")
    assert set(sets) == {"coordinator", "valkey", "worker", "worker-payments", "worker-web"}
    for spec in sets.values():
        labels, pod = spec["template"]["metadata"]["labels"], spec["template"]["spec"]
        assert labels.items() >= {"team": "platform", "tier": "control"}.items()
        assert [one for one in sets.values() if one["selector"]["matchLabels"].items() <= labels.items()] == [
            spec
        ]
        assert (pod["nodeSelector"], pod["priorityClassName"]) == ({"zone": "one"}, "high")
        assert pod["tolerations"]
        assert pod["affinity"]
        assert [spread["topologyKey"] for spread in pod["topologySpreadConstraints"]] == ["zone"]
        assert pod["volumes"][-1]["name"] == pod["containers"][0]["volumeMounts"][-1]["name"] == "extra"
    payments, valkey = (
        sets[name]["template"]["spec"]["containers"][0] for name in ("worker-payments", "valkey")
    )
    assert payments["args"][-3:] == ["-slots=4", "-pool=payments", "-max-providers=2"]
    assert payments["env"][3]["valueFrom"]["secretKeyRef"] == {"name": "payments", "key": "NIGARI_TOKEN"}
    assert (sets["worker"]["replicas"], sets["worker-payments"]["replicas"]) == (3, 0)
    assert "--maxmemory 512mb" in " ".join(valkey["args"])
    assert valkey["resources"]["limits"] == {"memory": "4Gi"}

    services = objects("api", "services")
    ports = {(name, port["name"]) for name, spec in services.items() for port in spec["ports"]}
    rules = [
        rule for spec in objects("apis/networking.k8s.io", "ingresses").values() for rule in spec["rules"]
    ]
    backends = [rule["http"]["paths"][0]["backend"]["service"] for rule in rules]
    routed = {(backend["name"].removeprefix("all-"), backend["port"]["name"]) for backend in backends}
    assert ports >= routed == {("coordinator", "https"), ("coordinator-0", "grpc"), ("coordinator-1", "grpc")}
    (monitor,) = objects("apis/monitoring.coreos.com", "servicemonitors").values()
    assert ("coordinator", monitor["endpoints"][0]["port"]) in ports


@pytest.mark.parametrize(
    ("setting", "refusal"),
    [
        ("extraPools.Web.slots=1", "lower-case"),
        ("extraPools.default.slots=1", "differ from worker.pool"),
        ("extraPools.web.slot=1", 'no setting "slot"'),
        ("ingress.grpc.hosts={one.example.test}", "one host for each coordinator"),
    ],
)
def test_wrong_values_are_refused(helm, setting, refusal):
    assert refusal in helm("template", CHART, f"--set={setting}", code=1).text


def test_a_pool_has_its_own_security_contexts_over_the_charts(helm):
    own = [
        "podSecurityContext.seccompProfile.type=Unconfined",
        "securityContext.readOnlyRootFilesystem=false",
    ]
    settings = [f"--set=extraPools.web.{each}" for each in own]
    manifest = helm("template", CHART, *settings, "--show-only=templates/worker.yaml").stdout
    pod, container, web_pod, web_container = map(json.loads, re.findall(r" securityContext: (.*)", manifest))
    assert (pod["seccompProfile"], pod["runAsNonRoot"]) == ({"type": "RuntimeDefault"}, True)
    assert (container["readOnlyRootFilesystem"], container["capabilities"]) == (True, {"drop": ["ALL"]})
    assert web_pod == pod | {"seccompProfile": {"type": "Unconfined"}}
    assert web_container == container | {"readOnlyRootFilesystem": False}


def test_a_coordinator_has_a_memory_limit(helm):
    manifest = helm("template", CHART, "--show-only=templates/coordinator.yaml").stdout
    assert json.loads(re.search(r" resources: ({.*)", manifest)[1])["limits"] == {"memory": "4Gi"}


def test_prometheus_scrapes_by_the_annotations_without_the_authority(helm, project, processes, valkey):
    manifest = helm("template", "r", CHART, EVERYTHING, "--show-only=templates/coordinator.yaml").stdout
    annotations = json.loads(re.search(r"annotations: (.*)", manifest)[1])
    project.nigari("cluster", "credentials", "-out=nigari")
    (project.folder / "nigari-tokens").mkdir()
    project.nigari("cluster", "token", "-file=nigari-tokens/tokens.toml", "-role=viewer", "audit")
    addresses = {
        f"0.0.0.0:{port}": f"127.0.0.1:{free_port()}" for port in re.findall(r"0\.0\.0\.0:(\d+)", manifest)
    }
    moved = addresses | {"/etc/": "", "/var/lib/nigari": "data", "redis://r-valkey:6379": valkey.url}
    for in_pod, here in moved.items():
        manifest = manifest.replace(in_pod, here)
    command = [environment.nigari(), "coordinator", *re.findall(r"^ +- (-\S+)$", manifest, re.MULTILINE)]
    processes.start("coordinator", command, project.env | {"NIGARI_REDIS_KEY": "key"}, project.folder)

    job = {
        "job_name": "pods",
        "scrape_interval": "1s",
        "scheme": annotations.get("prometheus.io/scheme", "http"),
        "static_configs": [{"targets": [addresses[f"0.0.0.0:{annotations['prometheus.io/port']}"]]}],
    }
    configuration, site = project.write("prometheus.yml", json.dumps({"scrape_configs": [job]})), free_port()
    flags = [f"--config.file={configuration}", f"--web.listen-address=127.0.0.1:{site}"]
    processes.start("prometheus", [kubernetes.program("prometheus"), *flags])
    url = f"http://127.0.0.1:{site}/api/v1/query?query={quote('sum(nigari_leader) == 1')}"
    wait_until(web.answers(url), "Prometheus")
    wait_until(lambda: json.loads(web.get(url)[1])["data"]["result"], "a scrape of the leader")
