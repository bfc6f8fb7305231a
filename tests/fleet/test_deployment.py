"""The Containerfile and the Kubernetes example, as far as they can be checked without a cluster."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import kubernetes_validate
import pytest
import yaml
from cloudcoil.models.keda import v1alpha1 as keda

from tests.fleet.helpers import runners
from tests.support.ports import reserved_port

ROOT = Path(__file__).parents[2]
OLDEST_KUBERNETES = "1.33"
RESOURCES = [
    each for file in sorted(ROOT.glob("deploy/kubernetes/*")) for each in yaml.safe_load_all(file.read_text())
]
KINDS = {each["kind"]: each for each in RESOURCES}
[SERVER] = KINDS["StatefulSet"]["spec"]["template"]["spec"]["containers"]
[RUNNER] = KINDS["ScaledJob"]["spec"]["jobTargetRef"]["template"]["spec"]["containers"]


@pytest.mark.parametrize("resource", RESOURCES, ids=lambda each: f"{each['kind']}-{each['metadata']['name']}")
def test_the_manifests_fit_the_published_schemas(resource):
    if resource["apiVersion"].startswith("keda.sh/"):
        getattr(keda, resource["kind"]).model_validate(resource, extra="forbid", by_name=False)
    else:
        kubernetes_validate.validate(resource, OLDEST_KUBERNETES, strict=True)
    if job := resource["spec"].get("jobTargetRef"):
        kubernetes_validate.validate(
            {"apiVersion": "batch/v1", "kind": "Job", "spec": job}, OLDEST_KUBERNETES, strict=True
        )


def test_the_image_has_the_agents_that_the_tests_run():
    tested = json.loads((ROOT / "tests/programs/package.json").read_text())["dependencies"]
    installed = re.findall(r"(@[\w/-]+)@([\d.]+)", (ROOT / "Containerfile").read_text())
    assert len(installed) == 2 and set(installed) <= tested.items()


@pytest.mark.postgres
def test_the_containers_commands_and_the_scalers_query_work(new_server, db_url, tmp_path):
    """On loopback, where the cluster's names and paths are replaced by this machine's."""
    [scaler] = (each["metadata"] for each in KINDS["ScaledJob"]["spec"]["triggers"])
    env = {each["name"]: each.get("value") for each in SERVER["env"] if each["name"] != "TILLDAWN_HOME"}
    with reserved_port() as port:
        advertised = re.sub(r"wss://[^\"]+", f"ws://127.0.0.1:{port}", env["TILLDAWN_RELAY__ADVERTISE"])
        env |= {"POD_NAME": "tilldawn-0", "TILLDAWN_DB": db_url, "TILLDAWN_RELAY__ADVERTISE": advertised}
        server = new_server(f'[relay]\nhost = "127.0.0.1"\nport = {port}\n', env=env)
        server.start(*(word.replace("0.0.0.0", "127.0.0.1") for word in SERVER["args"][1:]))
        (tmp_path / "invite").write_text(server.cli("runner", "invite", "cloud", "--pool").stdout)
    token, url = server.cli("token", "create", "keda", "--read-only").stdout.strip(), urlsplit(scaler["url"])

    def waits(count):
        headers = {"Host": url.netloc, "Authorization": f"Bearer {token}"}
        metrics = httpx2.get(server.own_url + url.path, headers=headers, trust_env=False, timeout=60).text
        return f"{scaler['valueLocation']} {count}.0\n" in metrics

    assert waits(0)
    card = server.add(run="true", on=["cloud"])
    assert waits(1)
    new_server().launch(*(word.replace("/secrets", str(tmp_path)) for word in RUNNER["args"]))
    assert server.settled(card)["state"] == "done" and waits(0)
    assert [each["slots"] for each in runners(server).values() if each["pool"]] == [
        int(scaler["targetValue"])
    ]
