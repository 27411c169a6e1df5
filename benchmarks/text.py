"""Text by its meaning: accuracy against words alone, and speed against sentence-transformers.

python -m benchmarks.text accuracy FOLDER [PATTERN | --write]    on the tasks `*.text_*.parquet`
python -m benchmarks.text speed

A task has 350 to 1,500 test rows, so its accuracy has a standard error of 1 to 2 points. The coding
and its weights were chosen without the families artworks, breaches, foods, tweets and messages_ja.
Two choices saw all families: the SVM's boundary on text, and the scale of meaning in the ramps.

The peer for speed has the same model in full precision, and the best of three batch sizes.
"""

import argparse
import csv
import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.auto_tasks import load_task, scored
from benchmarks.common import DATA, best_time, print_hardware, print_table, write_table
from benchmarks.environments import peer_python
from kernelshift import AutoAdaptSVC, AutoAdaptSVR
from kernelshift.tables.sentences.finding import find

PEER = Path(__file__).parent / "peers" / "sentence_transformers_speed.py"
# The page's rows, each with a pattern for its tasks' names.
GROUPS = {
    "Review sentences from another site": r"review_sentences\..*--",
    "Text beside other columns": "birds|breaches|colleges|courses|films|tweets",
    "Food reviews and artworks": "foods|artworks",
    "Messages in German, Japanese and Russian": "messages",
}


def accuracy(folder, pattern, write):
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
        if write and kind == "classification":
            write_table("Text", [page_row(title, rows) for title in GROUPS])


def page_row(title, rows):
    some = [row for row in rows if re.match(GROUPS[title], row["task"])]
    words, both = np.array([[row["words: accuracy"], row["auto: accuracy"]] for row in some]).T
    return {
        "Data": title,
        "Tasks": len(some),
        "Words": f"{words.mean():.1f}",
        "With meaning": f"{both.mean():.1f}",
        "Worst change": f"{min(both - words):+.1f}",
    }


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("speed")
    on_tasks = commands.add_parser("accuracy")
    on_tasks.add_argument("folder")
    either = on_tasks.add_mutually_exclusive_group()
    either.add_argument("pattern", nargs="?", default="", help="a regular expression for tasks")
    either.add_argument("--write", action="store_true", help="renew the table of accuracy.md")
    args = parser.parse_args()
    if args.command == "speed":
        speed()
    else:
        accuracy(args.folder, args.pattern, args.write)


if __name__ == "__main__":
    main()
