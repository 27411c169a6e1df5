"""MLServer and MLflow's scoring server, each with scikit-learn's SVC, at their fastest settings."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import httpx

from benchmarks.environments import peer_python
from tests.server.process import free_port, wait_until

# Each peer fits in its own environment, as a pickle belongs to one version of scikit-learn.
FIT = """
import numpy as np
from sklearn.svm import SVC
data = np.load("data.npz")
model = SVC(C=float(data["C"]), gamma=float(data["gamma"])).fit(data["X"], data["y"])
"""
SAVE_FOR_MLFLOW = """
import mlflow.sklearn
mlflow.sklearn.save_model(model, "mlflow", pip_requirements=[], serialization_format="cloudpickle")
"""
QUIET = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}


@contextmanager
def mlserver(folder, **model_settings):
    """Inference in the HTTP process, and no logs, metrics or compression."""
    python, port = peer_python("mlserver"), free_port()
    _run(python, FIT + "import joblib; joblib.dump(model, 'model.joblib')", folder)
    server = {
        "debug": False,
        "parallel_workers": 0,
        "metrics_endpoint": None,
        "gzip_enabled": False,
    }
    server |= {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    model = {"name": "m", "implementation": "mlserver_sklearn.SKLearnModel", **model_settings}
    (folder / "settings.json").write_text(json.dumps(server))
    (folder / "model-settings.json").write_text(json.dumps(model | {"parameters": {"uri": "."}}))
    url = f"http://127.0.0.1:{port}/v2/models/m"
    with _serving([python.with_name("mlserver"), "start", "."], folder, f"{url}/ready"):
        yield f"{url}/infer"


@contextmanager
def mlflow(folder):
    """The app that `mlflow models serve` starts, with no signature to enforce and no log."""
    python, port = peer_python("mlflow"), free_port()
    _run(python, FIT + SAVE_FOR_MLFLOW, folder)
    command = [python, "-m", "uvicorn", "mlflow.pyfunc.scoring_server.app:app", "--no-access-log"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    url = f"http://127.0.0.1:{port}"
    with _serving(command, folder, f"{url}/ping", __pyfunc_model_path__="mlflow"):
        yield f"{url}/invocations"


def _run(python, code, folder):
    subprocess.run([python, "-c", code], cwd=folder, env=QUIET, check=True, capture_output=True)


@contextmanager
def _serving(command, folder, ready_url, **env):
    def is_ready():
        assert process.poll() is None, (folder / "peer.log").read_text()
        with suppress(httpx.TransportError):
            return httpx.get(ready_url, trust_env=False).is_success

    with (folder / "peer.log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=QUIET | env, stdout=log, stderr=log, process_group=0
        )
    try:
        wait_until(is_ready, 120)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
