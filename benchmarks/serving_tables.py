"""Prediction over HTTP with `auto`'s model of a raw table, beside another model. Needs `wrk`.

python -m benchmarks.serving_tables TASK_FILE ... --beside FOLDER

The folder holds a `<task>.ksm` for each task, such as the one that an earlier release trains.
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.auto_tasks import load_task
from benchmarks.common import print_hardware, print_table
from benchmarks.serving import CONNECTIONS, KEY, load_test, wait_for_warm_up
from kernelshift import AutoAdaptSVC, load
from tests.server.models import register
from tests.server.process import running


def main(files, beside, folder):
    rows = []
    with running(folder, api_key=KEY) as server:
        wait_for_warm_up(server)
        for number, task in enumerate(map(load_task, files)):
            ours = AutoAdaptSVC().fit(task.X, task.y, X_target=task.X_target).model_
            models = {f"ours{number}": ours, f"other{number}": load(beside / f"{task.name}.ksm")}
            for name, model in models.items():
                register(server.http, name=name, model=model)
            row = {"Task": task.name.split(".", 1)[1]}
            for count, connections in CONNECTIONS.items():
                records = task.X_test.sample(count, replace=True, random_state=0)
                body = {"rows": json.loads(records.to_json(orient="records"))}
                urls = [f"{server.url}/v1/models/{name}/predict" for name in models]
                runs = [
                    [load_test(folder, u, body, connections, 1)[0] for u in urls] for _ in range(2)
                ]
                own, other = map(max, zip(*runs, strict=True))
                row |= {f"{count:,}-row requests/s": own, f"{count:,}: times as slow": other / own}
            rows.append(row)
    print_hardware()
    print_table(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--beside", type=Path, required=True)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.files, arguments.beside, Path(scratch))
