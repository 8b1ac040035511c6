"""Schema validation and security defaults of the deployment manifests."""

import json
import re
import shutil
import subprocess
import tomllib
from importlib.util import find_spec

import kubernetes_validate
import pytest
import yaml

from deploy import image
from deploy.manifests import (
    COMPOSE_CONFIG,
    JOBS,
    OVERLAYS,
    SECRETS,
    get_pod_specs,
    get_resources,
    render_compose_services,
    render_kustomization,
)
from deploy.tools import PATH, ROOT, TOOLS_DIRECTORY, find_tool, run_tool
from signavox.settings import Settings
from support import report_missing_dependency

MIN_KUBERNETES_VERSION = "1.30"
CUSTOM_API_GROUPS = {"gateway.networking.k8s.io", "gateway.envoyproxy.io", "keda.sh"}


def is_custom_resource(resource):
    return resource["apiVersion"].split("/")[0] in CUSTOM_API_GROUPS


def list_schema_errors(custom_resources):
    if not (TOOLS_DIRECTORY / "node_modules").exists():
        report_missing_dependency("the CRD validators are not installed: run .ci/deploy-tools")
    command = "node", "tests/deploy/validate-resources.mjs", TOOLS_DIRECTORY
    return json.loads(run_tool(*command, input=json.dumps(custom_resources)))


@pytest.mark.parametrize("kustomization", OVERLAYS + JOBS)
def test_resources_match_schemas_and_pods_are_restricted(kustomization):
    for resource in render_kustomization(kustomization):
        if not is_custom_resource(resource):
            kubernetes_validate.validate(resource, MIN_KUBERNETES_VERSION, strict=True)
        assert resource["kind"] != "Secret"
        assert resource["metadata"].get("namespace", resource["metadata"]["name"]) == "signavox"
    for pod in get_pod_specs(kustomization).values():
        assert pod["securityContext"]["runAsNonRoot"]
        assert not pod["automountServiceAccountToken"]
        for container in pod["containers"] + pod.get("initContainers", []):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
            assert container["resources"]["limits"]["memory"]


def test_custom_resources_match_their_schemas():
    resources = [
        resource
        for kustomization in [*OVERLAYS, "envoy-gateway"]
        for resource in filter(is_custom_resource, render_kustomization(kustomization))
    ]
    scaler = get_resources("overlays/cpu", "ScaledObject")["worker"]
    invalid_resources = [
        scaler | {"spec": scaler["spec"] | change}
        for change in ({"maxReplicas": 4}, {"maxReplicaCount": "4"})
    ]
    # Only the two invalid resources have errors.
    unknown_field_error, type_error = list_schema_errors(resources + invalid_resources)
    assert unknown_field_error == "ScaledObject: unknown field /spec/maxReplicas"
    assert "maxReplicaCount must be integer" in type_error


@pytest.mark.parametrize("kustomization", OVERLAYS)
def test_routes_expose_only_the_page_and_the_api_over_https(kustomization):
    gateway = get_resources("envoy-gateway", "Gateway")["signavox"]
    protocols = {
        listener["name"]: listener["protocol"] for listener in gateway["spec"]["listeners"]
    }
    rules = {
        protocols[parent["sectionName"]]: route["spec"]["rules"]
        for route in get_resources(kustomization, "HTTPRoute").values()
        for parent in route["spec"]["parentRefs"]
        if parent["name"] == gateway["metadata"]["name"]
    }
    redirect = {
        "type": "RequestRedirect",
        "requestRedirect": {"scheme": "https", "statusCode": 301},
    }
    assert rules["HTTP"] == [{"filters": [redirect]}]
    services = get_resources(kustomization, "Service")
    routes = {
        (match["path"]["type"], match["path"]["value"]): (
            port["targetPort"],
            port.get("appProtocol"),
            rule["timeouts"]["request"],
        )
        for rule in rules["HTTPS"]
        for match in rule["matches"]
        for backend in rule["backendRefs"]
        for port in services[backend["name"]]["spec"]["ports"]
        if port["port"] == backend["port"]
    }
    http_paths = [("Exact", "/"), ("PathPrefix", "/assets"), ("PathPrefix", "/v1")]
    assert routes == dict.fromkeys(http_paths, ("http", None, "15m")) | {
        ("Exact", "/v1/converse"): ("http", "kubernetes.io/ws", "0s")
    }


def test_proxy_closes_idle_connections_before_the_server():
    policy = get_resources("envoy-gateway", "BackendTrafficPolicy")["signavox"]["spec"]
    assert policy["targetRefs"][0]["name"] in get_resources("overlays/cpu", "HTTPRoute")
    idle_seconds = int(policy["timeout"]["http"]["connectionIdleTimeout"].removesuffix("s"))
    assert idle_seconds < Settings.model_fields["keep_alive_seconds"].default


def list_container_ports(app):
    containers = get_pod_specs("overlays/cpu")[app]["containers"]
    return {
        port["name"]: port["containerPort"]
        for container in containers
        for port in container["ports"]
    }


def test_services_are_internal_and_target_existing_ports():
    for service in get_resources("overlays/cpu", "Service").values():
        assert service["spec"].get("type", "ClusterIP") == "ClusterIP"
        # An app label, or the name of a StatefulSet's pod.
        (label,) = service["spec"]["selector"].values()
        container_ports = list_container_ports(label.split("-")[0])
        assert {port["targetPort"] for port in service["spec"]["ports"]} <= container_ports.keys()


def test_network_policies_allow_only_required_connections():
    def matches_selector(selector, app):
        if expressions := selector.get("matchExpressions"):
            return app in expressions[0]["values"]
        return selector.get("matchLabels", {}).items() <= {"app": app}.items()

    def allows_traffic(app, direction, peer_key, peer_app, port):
        return any(
            matches_selector(peer["podSelector"], peer_app) and {"port": port} in rule["ports"]
            for policy in policies
            if matches_selector(policy["podSelector"], app)
            for rule in policy.get(direction, [])
            for peer in rule[peer_key]
            if "podSelector" in peer
        )

    policies = [
        policy["spec"] for policy in get_resources("overlays/cpu", "NetworkPolicy").values()
    ]
    assert any(p["podSelector"] == {} and len(p["policyTypes"]) == 2 for p in policies)
    pod_specs = get_pod_specs("overlays/cpu")
    assert {
        (client, server, port_name)
        for client in [*pod_specs, "import", "train"]
        for server in pod_specs
        for port_name, port in list_container_ports(server).items()
        if allows_traffic(client, "egress", "to", server, port)
        and allows_traffic(server, "ingress", "from", client, port)
    } == {
        (client, "redis", port_name)
        for client in ("gateway", "worker", "redis")
        for port_name in ("data", "sentinel")
    } | {("prometheus", "gateway", "metrics"), ("prometheus", "worker", "http")}


def test_redis_memory_limit_covers_a_full_synchronization():
    def read_mebibytes(directive):
        size, unit = re.search(rf"(?m)^{directive} (\d+)([mg])b", scripts).groups()
        return int(size) * {"m": 1, "g": 1024}[unit]

    scripts = "".join(path.read_text() for path in ROOT.glob("k8s/redis/*.sh"))
    buffers = "maxmemory-clients", "repl-backlog-size", "client-output-buffer-limit replica"
    resources = get_pod_specs("overlays/cpu")["redis"]["containers"][0]["resources"]
    limit = resources["limits"]["memory"]
    assert resources["requests"]["memory"] == limit
    required_mebibytes = 2 * read_mebibytes("maxmemory") + sum(map(read_mebibytes, buffers))
    assert int(limit.removesuffix("Mi")) > required_mebibytes


@pytest.mark.parametrize("role", ["gateway", "worker"])
def test_grace_period_exceeds_drain_time(role):
    shutdown_seconds = Settings.model_fields["drain_seconds"].default + 5
    pod = get_pod_specs("overlays/cpu")[role]
    lifecycle = pod["containers"][0].get("lifecycle")
    pre_stop_seconds = lifecycle["preStop"]["sleep"]["seconds"] if lifecycle else 0
    assert pod["terminationGracePeriodSeconds"] > pre_stop_seconds + shutdown_seconds
    assert (
        int(render_compose_services()[role]["stop_grace_period"].removesuffix("s"))
        > shutdown_seconds
    )


def test_compose_services_are_restricted_and_bind_loopback():
    for service in render_compose_services().values():
        assert service["read_only"]
        assert service["cap_drop"] == ["ALL"]
        assert int(service["user"].split(":")[0]) > 0
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
    assert "ports" not in render_compose_services()["redis"]


@pytest.mark.parametrize("name", SECRETS)
def test_compose_has_no_default_secret(name):
    command = [find_tool("docker-compose"), *COMPOSE_CONFIG]
    variables = SECRETS | {name: ""}
    result = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert result.returncode
    assert name in result.stderr


def test_every_environment_variable_is_a_setting():
    """The server would silently ignore a misspelled variable."""
    files = [ROOT / "Dockerfile", ROOT / "docker-compose.yml", *ROOT.glob("k8s/**/*.yaml")]
    names = {name for file in files for name in re.findall(r"SIGNAVOX_(\w+)", file.read_text())}
    assert {name.lower() for name in names} <= Settings.model_fields.keys()


def test_alerts_fire_only_on_their_conditions():
    run_tool("promtool", "check", "config", "k8s/monitoring/prometheus.yml")
    run_tool("promtool", "test", "rules", "tests/deploy/alerts.yml")
    rules = (ROOT / "k8s/monitoring/rules.yml").read_text()
    cases = (ROOT / "tests/deploy/alerts.yml").read_text()
    assert set(re.findall(r"alert: (\w+)", rules)) == set(re.findall(r'alertname="(\w+)"', cases))


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_autoscaler_query_scales_workers_up_and_down(overlay, tmp_path):
    scaler = get_resources(overlay, "ScaledObject")["worker"]["spec"]
    assert scaler["scaleTargetRef"]["name"] in get_resources(overlay, "Deployment")
    assert "worker" not in get_resources(overlay, "HorizontalPodAutoscaler")
    trigger = scaler["triggers"][0]["metadata"]
    # Two workers are full, then at 60%, then idle, then absent. The third is warming up.
    running, capacity = "50x9 30x9 0x9 stale", "50x29 stale"
    series = {"a": (running, capacity), "b": (running, capacity), "c": ("0x29 stale",) * 2}
    input_series = [
        {"series": f'{name}{{job="signavox-worker",instance="{instance}"}}', "values": values}
        for instance, pair in series.items()
        for name, values in zip(
            ("signavox_replies_running", "signavox_reply_capacity"), pair, strict=True
        )
    ]
    # The HorizontalPodAutoscaler's formula for an AverageValue target. KEDA accepts one sample.
    expression = f"ceil(({trigger['query']}) / {trigger['threshold']})"
    expected_replicas = {"5m": [4], "15m": [2], "25m": [0], "35m": []}
    checks = [
        {
            "expr": expression,
            "eval_time": time,
            "exp_samples": [{"labels": "{}", "value": count} for count in counts],
        }
        for time, counts in expected_replicas.items()
    ]
    test = {"interval": "1m", "input_series": input_series, "promql_expr_test": checks}
    rule_files = [str(ROOT / "k8s/monitoring/rules.yml")]
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": rule_files, "tests": [test]}))
    run_tool("promtool", "test", "rules", tmp_path / "test.yml")
    assert trigger["ignoreNullValues"] == "false"
    assert scaler["minReplicaCount"] < 4 <= scaler["maxReplicaCount"]


def test_gpu_worker_has_time_and_space_to_compile_kernels():
    pod = get_pod_specs("overlays/gpu")["worker"]
    probe = pod["containers"][0]["startupProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] >= 300
    service = render_compose_services()["gpu-worker"]
    assert service["healthcheck"]["start_period"] == "5m0s"
    (mount,) = service["tmpfs"]
    assert "exec" in mount.removeprefix("/tmp:").split(",")
    environment = image.resolve_environment("gpu", {"PATH": ""})
    for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH"):
        assert environment[name].startswith("/tmp/")


@pytest.mark.parametrize(
    ("target", "extras"), [("cpu", ["mp4"]), ("gpu", ["gpu", "mp4"]), ("train", ["train"])]
)
def test_image_installs_its_extra_and_runs_as_non_root(target, extras):
    instructions = image.parse_instructions(target)
    assert dict(instructions)["USER"] == "10001:10001"
    script = " ".join(arguments for _, arguments in instructions)
    assert re.findall(r"whl\)?\[(.*?)\]", script) == [",".join(extras)]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    # pip only warns about an unknown extra.
    assert set(extras) <= project["optional-dependencies"].keys()
    for module_name in re.findall(r"import (signavox[\w.]+)", script):
        assert find_spec(module_name), module_name


def test_build_context_excludes_private_files_and_artifacts(tmp_path):
    expected = {
        "pyproject.toml",
        "app/signavox/web/build.js",
        "model_store/signavox_starter/a.onnx",
    }
    private_paths = [
        ".env",
        ".git/config",
        "runs/losses.jsonl",
        "recordings/a.npz",
        "app/signavox/.env",
    ]
    artifacts = ["app/signavox/web/node_modules/a/a.js", "app/signavox/web/static/page.js"]
    for path in [*expected, *private_paths, *artifacts, "model_store/custom/a.onnx"]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    assert image.list_context_files(tmp_path) == expected


@pytest.mark.skipif(
    not shutil.which("hadolint", path=PATH), reason="neither Debian nor conda-forge has hadolint"
)
def test_hadolint_reports_no_warning():
    run_tool("hadolint", "--failure-threshold", "warning", "Dockerfile")
