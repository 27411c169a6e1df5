import json
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest

from benchmarks.environments import peer_python
from benchmarks.serving_peers import QUIET
from tests.server.models import mixed_model, numbers, numeric_model, records, register

KEY = "a-long-enough-test-key"


@pytest.mark.slow
@pytest.mark.parametrize("library", ["tritonclient", "mlserver", "mlflow"])
def test_a_real_client_gets_the_librarys_answers(make_server, tmp_path, library):
    python, server = peer_python("serving-clients"), make_server(api_key=KEY)
    X, rows = numbers(600, seed=1), records(50, seed=1)
    rows[0]["length"] = None  # Each client has its own way to send a gap.
    case = {"address": f"127.0.0.1:{server.port}", "key": KEY, "X": X.tolist(), "records": rows}
    for name, model, data in [
        ("numeric", numeric_model((-1, 0, 1)), X),
        ("mixed", mixed_model(), pa.Table.from_pylist(rows)),
    ]:
        register(server.http, name, model)
        answer = model.infer(model.encoder.encode(data))
        case[name] = {field: values.tolist() for field, values in answer._asdict().items()}
    (tmp_path / "case.json").write_text(json.dumps(case))

    command = [python, Path(__file__).with_name("real_clients.py"), library, "case.json"]
    result = subprocess.run(command, cwd=tmp_path, env=QUIET, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
