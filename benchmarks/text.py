"""Text by its meaning: accuracy against words alone, and speed against sentence-transformers.

python -m benchmarks.text accuracy FOLDER [PATTERN]    on the tasks `*.text_*.parquet`
python -m benchmarks.text speed
"""

import csv
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.auto_tasks import load_task, scored
from benchmarks.common import DATA, best_time, print_hardware, print_table
from benchmarks.environments import peer_python
from kernelshift import AutoAdaptSVC, AutoAdaptSVR
from kernelshift.tables.sentences.finding import find

PEER = Path(__file__).parent / "peers" / "sentence_transformers_speed.py"


def accuracy(folder, pattern=""):
    for kind, measure in {"classification": on_classes, "regression": on_values}.items():
        rows = []
        for path in sorted(Path(folder).glob(f"{kind}.text_*.parquet")):
            if re.search(pattern, path.stem):
                task, row = load_task(path), {"task": path.stem.partition("text_")[2]}
                for mode in ("words", "auto"):
                    row |= {f"{mode}: {name}": value for name, value in measure(task, mode).items()}
                rows.append(row)
        if rows:
            print_table(rows)


def on_classes(task, mode):
    model = AutoAdaptSVC(text=mode).fit(task.X, task.y, X_target=task.X_target).model_
    answer = model.infer(model.encoder.encode(task.X_test))
    return scored(model.classes_, answer.probabilities, task.y_test, answer.labels)


def on_values(task, mode):
    model = AutoAdaptSVR(text=mode).fit(task.X, task.y, X_target=task.X_target)
    error = np.sqrt(np.mean(np.square(model.predict(task.X_test) - task.y_test)))
    return {"RMSE over sd": error / task.y_test.std()}


def speed():
    sentences = set()
    for path in (DATA / "sentences").glob("*.csv"):
        with path.open() as file:
            sentences |= {row["text"] for row in csv.DictReader(file)}
    sentences = np.random.default_rng(0).permutation(sorted(sentences)).tolist()
    paragraphs = [" ".join(sentences[start : start + 10]) for start in range(0, 2000, 10)]
    cases, weights = {"sentences": sentences[:2000], "paragraphs": paragraphs}, find(None).weights
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "texts.json").write_text(json.dumps(cases))
        command = [peer_python("sentence-transformers"), PEER, folder]
        theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        rows = []
        for name, texts in cases.items():
            seconds, vectors = best_time(lambda texts=texts: weights.embed(texts))
            row = {"texts": f"{len(texts):,} {name}", "ours a second": len(texts) / seconds}
            row |= {f"theirs, {size} batch": len(texts) / s for size, s in theirs[name].items()}
            row["ours over their best"] = theirs[name]["best"] / seconds
            row["largest difference"] = abs(vectors - np.load(f"{folder}/{name}.npy")).max()
            rows.append(row)
    print_hardware()
    print_table(rows)


if __name__ == "__main__":
    {"accuracy": accuracy, "speed": speed}[sys.argv[1]](*sys.argv[2:])
