"""Prints the seconds that sentence-transformers takes for each list of texts, and saves vectors."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
folder, seconds = Path(sys.argv[1]), {}
for name, texts in json.loads((folder / "texts.json").read_text()).items():
    model.encode(texts[:8])
    times = []
    for batch_size in (8, 32, 128):  # Its default is 32.
        start = time.perf_counter()
        vectors = model.encode(texts, batch_size=batch_size)
        times.append(time.perf_counter() - start)
    seconds[name] = {"default": times[1], "best": min(times)}
    np.save(folder / f"{name}.npy", vectors)
print(json.dumps(seconds))
