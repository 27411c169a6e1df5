"""The manifests in deploy/, as far as they can be tried without a node that runs containers."""

import json
import secrets
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import pyarrow as pa
import pytest
import yaml

from benchmarks.environments import peer_python
from kernelshift.model import save
from scripts.components import BIN, HOST, programs, unused_ports
from tests.server.backends import needs_components
from tests.server.keys import KEY
from tests.server.models import mixed_model, numbers, numeric_model, records
from tests.server.process import Server, wait_until

pytestmark = [pytest.mark.slow, needs_components]

DEPLOY = Path(__file__).parents[2] / "deploy"
API, *_ = yaml.safe_load_all((DEPLOY / "scale-out.yaml").read_text())
RUNTIME, SERVICE = yaml.safe_load_all((DEPLOY / "kserve.yaml").read_text())


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Calls a real API server on loopback, in a namespace that admits only restricted pods."""
    bin = programs("kubernetes", "kubernetes-server=1.34", "kubernetes-client=1.34", "etcd=3")
    folder, token, ports = tmp_path_factory.mktemp("cluster"), secrets.token_hex(), unused_ports()
    store, peers, port = f"http://{HOST}:{next(ports)}", f"http://{HOST}:{next(ports)}", next(ports)
    (folder / "tokens").write_text(f"{token},tester,1\n")
    (folder / "config").touch()
    subprocess.run([BIN / "openssl", "genrsa", "-out", folder / "key"], check=True)
    servers = {
        "etcd": f"--listen-client-urls={store} --advertise-client-urls={store} "
        f"--listen-peer-urls={peers}",
        "kube-apiserver": f"--etcd-servers={store} --bind-address={HOST} --secure-port={port} "
        f"--advertise-address={HOST} --endpoint-reconciler-type=none --cert-dir=. "
        "--service-cluster-ip-range=10.0.0.0/24 --token-auth-file=tokens "
        "--service-account-key-file=key --service-account-signing-key-file=key "
        "--service-account-issuer=tester --disable-admission-plugins=ServiceAccount",
    }
    client = [bin / "kubectl", "--kubeconfig=config", "--cache-dir=cache", f"--token={token}"]
    client += [f"--server=https://{HOST}:{port}", "--certificate-authority=apiserver.crt"]

    def kubectl(*arguments, text=None):
        command = [*client, "--warnings-as-errors", *arguments]
        return subprocess.run(command, cwd=folder, input=text, capture_output=True, text=True)

    with ExitStack() as stack, (folder / "log").open("w") as log:
        for name, options in servers.items():
            process = subprocess.Popen([bin / name, *options.split()], cwd=folder, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.kill)
        labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("warn", "enforce")]
        wait_until(lambda: kubectl("label", "namespace", "default", *labels).returncode == 0)
        yield kubectl


def test_an_api_server_admits_the_deployments_and_the_runtimes_pod(kubectl):
    def admit(text):
        return kubectl("create", "--validate=strict", "--dry-run=server", "-f", "-", text=text)

    manifests = (DEPLOY / "scale-out.yaml").read_text()
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "faults"}}
    pod["spec"] = {part: RUNTIME["spec"][part] for part in ("containers", "volumes")}

    for text in (manifests, json.dumps(pod)):
        assert (result := admit(text)).returncode == 0, result.stderr
    assert "unknown field" in admit(manifests.replace("envFrom", "envFro")).stderr
    assert "PodSecurity" in admit(manifests.replace("runAsNonRoot: true, ", "")).stderr


def start(container, folder):
    """The container's `serve` on a free loopback port. Its probes must pass without a key."""
    command, _, host, _, port, *options = container["args"]
    assert (command, host, int(port)) == (
        "serve",
        "0.0.0.0",
        container["ports"][0]["containerPort"],
    )
    options = [option.replace("/mnt", str(folder)) for option in options]
    server = Server(folder / "log", *options, data_dir=folder / "data", api_key=KEY)
    server.env |= {variable["name"]: variable["value"] for variable in container.get("env", ())}
    return server


def probes(container, server):
    paths = [probe["httpGet"]["path"] for key, probe in container.items() if key.endswith("Probe")]
    kubelet = httpx.Client(base_url=server.url, headers={"Host": "10.0.0.7"}, trust_env=False)
    with kubelet:
        return {kubelet.get(path).status_code for path in paths}


def test_the_api_container_starts_and_passes_its_probes(tmp_path):
    (api,) = API["spec"]["template"]["spec"]["containers"]
    with closing(start(api, tmp_path)) as server:
        assert probes(api, server.start()) == {200}


def test_kserves_own_client_and_types_accept_the_runtime(tmp_path):
    (container,) = RUNTIME["spec"]["containers"]
    X, rows = numbers(50, seed=1), records(50, seed=1)
    case = {"X": X.tolist(), "records": rows, "key": KEY, "manifests": [RUNTIME, SERVICE]}
    (tmp_path / "models").mkdir()
    for name, model, data in [
        ("numeric", numeric_model((-1, 0, 1)), X),
        ("mixed", mixed_model(), pa.Table.from_pylist(rows)),
    ]:
        save(model, tmp_path / "models" / f"{name}.ksm")
        answer = model.infer(model.encoder.encode(data))
        case[name] = {field: values.tolist() for field, values in answer._asdict().items()}

    with closing(start(container, tmp_path)) as server:
        assert probes(container, server.start()) == {200}
        command = [peer_python("kserve"), Path(__file__).with_name("kserve_client.py")]
        given = json.dumps(case | {"url": server.url})
        result = subprocess.run(command, input=given, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
