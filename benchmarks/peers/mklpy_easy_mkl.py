"""Runs in MKLpy's environment: prints the seconds and the weights of EasyMKL, then an SVC."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from MKLpy.algorithms import EasyMKL
from sklearn.svm import SVC

folder, repeats = Path(sys.argv[1]), int(sys.argv[2])
matrices = list(torch.from_numpy(np.load(folder / "K.npy")))
y = torch.from_numpy(np.load(folder / "y.npy"))
seconds = []
for _ in range(repeats):
    start = time.perf_counter()
    # Our tolerance, which is looser than its default.
    model = EasyMKL(lam=0.1, learner=SVC(kernel="precomputed"), tolerance=1e-3).fit(matrices, y)
    seconds.append(time.perf_counter() - start)
print(json.dumps([min(seconds), model.solution.weights.tolist()]))
