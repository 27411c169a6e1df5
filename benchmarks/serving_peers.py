"""MLServer and MLflow's scoring server, at their fastest settings."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
from scipy import sparse

from benchmarks.environments import peer_python
from tests.server.process import free_port, wait_until

PEERS = Path(__file__).parent / "peers"
SKLEARN = "mlserver_sklearn.SKLearnModel"
BATCHING = {"max_batch_size": 8, "max_batch_time": 0.002}
SAVE_FOR_MLFLOW = """
import json, mlflow.sklearn, numpy as np
from sklearn.svm import SVC
data = np.load("m/data.npz")
model = SVC(**json.load(open("m/params.json"))).fit(data["X"], data["y"])
mlflow.sklearn.save_model(model, "mlflow", pip_requirements=[], serialization_format="cloudpickle")
"""
QUIET = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
_ENVIRONMENT = QUIET | {"PYTHONPATH": str(PEERS)}


def describe_model(folder, X, y, params):
    """What a peer fits, in its own environment. X is a matrix or a dict of columns."""
    folder.mkdir()
    if sparse.issparse(X):
        sparse.save_npz(folder / "sparse.npz", X, compressed=False)
        X = {}
    np.savez(folder / "data.npz", y=y, **(X if isinstance(X, dict) else {"X": X}))
    (folder / "params.json").write_text(json.dumps(params))


def svc_models(folder):
    """Fit what `describe_model` left in each subfolder. Returns the models for `mlserver`."""
    _run(peer_python("mlserver"), (PEERS / "mlserver_models.py").read_text(), folder)
    return {file.parent.name: _model(SKLEARN, file) for file in folder.glob("*/model.joblib")}


def lightgbm_models(folder, **task):
    """Fit LightGBM. Returns its pipeline and its hand-written runtime, as models for `mlserver`."""
    (folder / "records.json").write_text(json.dumps(task))
    _run(peer_python("mlserver"), "import mlserver_lightgbm; mlserver_lightgbm.fit('.')", folder)
    runtimes = {"pipeline": SKLEARN, "by_hand": "mlserver_lightgbm.Records"}
    return {
        f"{name}-{cores}": _model(runtime, folder / f"{cores}.joblib")
        for name, runtime in runtimes.items()
        for cores in ("one", "all")
    }


def _model(implementation, file):
    return {"implementation": implementation, "parameters": {"uri": str(file)}}


@contextmanager
def mlserver(folder, models):
    """Serves each model as NAME and, with adaptive batching, as NAME-batching.

    They run in the HTTP process, without logs, metrics or compression.
    """
    python, port = peer_python("mlserver"), free_port()
    (folder := folder / "mlserver").mkdir()
    server = {
        "debug": False,
        "parallel_workers": 0,
        "metrics_endpoint": None,
        "gzip_enabled": False,
    }
    server |= {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    (folder / "settings.json").write_text(json.dumps(server))
    models = models | {f"{name}-batching": model | BATCHING for name, model in models.items()}
    for name, model in models.items():
        (folder / name).mkdir()
        (folder / name / "model-settings.json").write_text(json.dumps(model | {"name": name}))
    url = f"http://127.0.0.1:{port}"
    ready = [f"{url}/v2/models/{name}/ready" for name in models]
    with _serving([python.with_name("mlserver"), "start", "."], folder, ready):
        yield url


@contextmanager
def mlflow(folder):
    """The app that `mlflow models serve` starts, with no signature to enforce and no log."""
    python, port = peer_python("mlflow"), free_port()
    _run(python, SAVE_FOR_MLFLOW, folder)
    command = [python, "-m", "uvicorn", "mlflow.pyfunc.scoring_server.app:app", "--no-access-log"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    url = f"http://127.0.0.1:{port}"
    with _serving(command, folder, [f"{url}/ping"], __pyfunc_model_path__="mlflow"):
        yield url


def _run(python, code, folder):
    subprocess.run(
        [python, "-c", code], cwd=folder, env=_ENVIRONMENT, check=True, capture_output=True
    )


@contextmanager
def _serving(command, folder, ready_urls, **env):
    def is_ready():
        assert process.poll() is None, (folder / "peer.log").read_text()
        with suppress(httpx.TransportError):
            return all(httpx.get(url, trust_env=False).is_success for url in ready_urls)

    with (folder / "peer.log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=_ENVIRONMENT | env, stdout=log, stderr=log, process_group=0
        )
    try:
        wait_until(is_ready, 120)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
