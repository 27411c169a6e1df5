"""`serve --demo`: a model trained on handwritten digits and adapted to a worse scanner."""

import json
import threading
import time
from contextlib import closing

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelshift.tables import as_table
from kernelshift_server.datasets.service import create_dataset
from kernelshift_server.jobs.schemas import JobCreate
from kernelshift_server.jobs.service import get_job, submit_training
from kernelshift_server.jobs.tables import UNFINISHED, Job
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.storage import Storage
from kernelshift_server.registry.refs import parse_ref
from kernelshift_server.registry.service import version_query
from kernelshift_server.settings import Settings

MODEL = "digits"


def start_demo(settings: Settings, url: str, *, needs_key: bool) -> None:
    threading.Thread(target=_run, args=(settings, url, needs_key), daemon=True).start()


def _run(settings: Settings, url: str, needs_key: bool) -> None:
    from sklearn.datasets import load_digits  # Credit: E. Alpaydin and C. Kaynak, through UCI.

    pixels, digits = load_digits(return_X_y=True)
    source, target = pixels[::2], _badly_scanned(pixels[1::2])
    with closing(Database(settings)) as database:
        storage = Storage(settings, database)
        with database.transaction() as db:
            job = _job_unless_trained(db, storage, settings, source, digits[::2], target)
        if job:
            print(
                f"Training the example model {MODEL!r}. The first time takes longest.", flush=True
            )
        while job and job.state in UNFINISHED:
            time.sleep(0.2)
            with database.transaction() as db:
                job = get_job(db, job.id)
    if job and not job.result:
        print(f"The example was not trained: {job.error or job.state}", flush=True)
        return
    key = ' -H "Authorization: Bearer $KERNELSHIFT_API_KEY"' if needs_key else ""
    body = json.dumps({"rows": [target[0].tolist()]}, separators=(",", ":"))
    print(
        f"\nThe model {MODEL!r} is ready. Ask it about a badly scanned {digits[1]}:\n\n"
        f"curl {url}/v1/models/{MODEL}/predict{key} "
        f"-H 'Content-Type: application/json' -d '{body}'\n",
        flush=True,
    )


def _badly_scanned(pixels: np.ndarray) -> np.ndarray:
    """Paler ink on a grey, noisy background."""
    noise = np.random.default_rng(0).normal(0, 1, pixels.shape)
    return np.clip(0.6 * pixels + 4 + noise, 0, 16).round().astype(int)


def _job_unless_trained(
    db: Session,
    storage: Storage,
    settings: Settings,
    source: np.ndarray,
    digits: np.ndarray,
    target: np.ndarray,
) -> Job | None:
    if db.scalar(version_query(parse_ref(MODEL))):
        return None
    for job in db.scalars(select(Job).where(Job.state.in_(UNFINISHED))):
        if job.model == MODEL:
            return job

    def store(name: str, pixels: np.ndarray, **labels: np.ndarray) -> str:
        columns = {f"pixel_{i // 8}_{i % 8}": values for i, values in enumerate(pixels.T)}
        table = as_table(columns | labels, label=next(iter(labels), None))
        return create_dataset(db, storage, name=name, blocks=[table]).id

    request = JobCreate(
        model=MODEL,
        sources=[store("digits", source, digit=digits)],
        target=store("digits, badly scanned", target),
        method="svm_mmd",
        params={"scaling": "per_domain"},
        promote=True,
    )
    return submit_training(db, settings, request)
