"""Text by its meaning: accuracy against words alone, and speed against sentence-transformers.

python -m benchmarks.text accuracy FOLDER [PATTERN]    on the tasks `classification.text_*`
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
from kernelshift import AutoAdaptSVC
from kernelshift.tables.sentences.finding import find

PEER = Path(__file__).parent / "peers" / "sentence_transformers_speed.py"


def accuracy(folder, pattern=""):
    rows = []
    for path in sorted(Path(folder).glob("classification.text_*.parquet")):
        if not re.search(pattern, path.stem):
            continue
        task, row = load_task(path), {"task": path.stem.removeprefix("classification.text_")}
        for mode in ("words", "auto"):
            model = AutoAdaptSVC(text=mode).fit(task.X, task.y, X_target=task.X_target)
            answers = model.predict_proba(task.X_test), task.y_test, model.predict(task.X_test)
            figures = scored(model.classes_, *answers)
            row |= {f"{mode}: {name}": figures[name] for name in ("accuracy", "auc", "brier")}
        rows.append(row | {"weights": list(model.report_["text"]["weights"].values())})
    print_table(rows)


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
