"""What can be known about a training job from its request and its datasets' metadata."""

from typing import Any

from kernelshift.errors import InvalidInput
from kernelshift.methods import find_method
from kernelshift.tables import feature_columns, merge_classes
from kernelshift_server.datasets.tables import Dataset
from kernelshift_server.jobs.schemas import JobCreate
from kernelshift_server.settings import Settings


def check_training(
    request: JobCreate, sources: list[Dataset], target: Dataset | None, settings: Settings
) -> None:
    method = find_method(request.method, has_target=target is not None)
    params = method.params.checked(request.params)
    if len(set(request.sources)) < len(request.sources):
        raise InvalidInput("`sources` names a dataset twice. List each one once.")
    classes = _classes(sources, settings.max_classes)
    columns = feature_columns(
        [source.columns for source in sources],
        None if target is None else target.columns,
        [dataset.label for dataset in (*sources, target) if dataset],
        request.ignore,
        request.weight,
        request.group,
    )
    params.check_rows(sum(source.rows for source in sources))
    params.check_classes(classes)
    params.check_columns(columns)


def _classes(sources: list[Dataset], limit: int) -> tuple[Any, ...]:
    for source in sources:
        if not source.classes:
            raise InvalidInput(
                f"The source {source.name!r} ({source.id}) has no labelled rows. "
                "Upload it with `label` set to its label column."
            )
    classes = merge_classes(source.classes for source in sources)
    if len(classes) < 2:
        raise InvalidInput(
            f"The sources have only one class, {classes[0]!r}. A classifier needs at least two."
        )
    if len(classes) > limit:
        raise InvalidInput(f"The sources have {len(classes)} classes, and the limit is {limit}.")
    return classes
