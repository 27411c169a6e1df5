"""The training job: datasets in, a version out."""

from functools import partial
from typing import Any

from kernelshift import progress
from kernelshift.model import save
from kernelshift.training import train
from kernelshift_server.datasets.service import get_dataset, load_table
from kernelshift_server.jobs.kinds import Work
from kernelshift_server.registry.schemas import DatasetUse
from kernelshift_server.registry.service import add_version, promote_new, task_of
from kernelshift_server.registry.weights import operators_model, stored_key


def run(work: Work, spec: dict[str, Any]) -> dict[str, Any]:
    progress.report("loading", 0.0)
    with work.database.transaction() as db:
        sources = [get_dataset(db, id) for id in spec["sources"]]
        target = get_dataset(db, spec["target"]) if spec["target"] else None
        earlier = [get_dataset(db, id) for id in spec.get("earlier_targets", ())]
        task = spec.get("task") or task_of(db, spec["model"])
        key = stored_key(db, work.settings.text_model)

    with progress.part(0.05, 0.95):
        # No name holds a table here, so that `train` can free each as soon as it is done with it.
        model = train(
            spec["method"],
            spec["params"],
            [load_table(work.storage, source) for source in sources],
            load_table(work.storage, target) if target else None,
            earlier_targets=[load_table(work.storage, dataset) for dataset in earlier],
            ignore=spec["ignore"],
            weight=spec["weight"],
            group=spec["group"],
            seed=spec["seed"],
            task=task,
            sentence_model=partial(operators_model, work.storage, work.settings.text_model, key),
        )

    progress.report("saving", 0.95)
    uses = [("source", source) for source in sources]
    uses += [("target", dataset) for dataset in (target, *earlier) if dataset]
    with work.storage.scratch() as folder:
        save(model, folder / "model.ksm", with_weights=False)
        version = add_version(
            work.outcome,
            work.storage,
            name=spec["model"],
            model=model,
            path=folder / "model.ksm",
            datasets=[
                DatasetUse(
                    role=r,
                    id=d.id,
                    name=d.name,
                    sha256=d.sha256,
                    is_collected=d.id in spec.get("collected", ()),
                )
                for r, d in uses
            ],
            job_id=work.job_id,
            alias=spec["alias"],
        )
    result = {"model": version.model, "version": version.number}
    by, force = f"job {work.job_id}", spec.get("force", False)
    if spec["promote"] and (obstacle := promote_new(work.outcome, version, by=by, force=force)):
        result["not_promoted"] = obstacle
    return result
