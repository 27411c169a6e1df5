"""What can be known about a training job from its request and its datasets' metadata."""

from kernelshift.errors import InvalidInput
from kernelshift.methods import find_method
from kernelshift.tables import feature_columns, merge_classes
from kernelshift.tables.task import Task, check_labels, evident_task
from kernelshift_server.datasets.tables import Dataset
from kernelshift_server.jobs.schemas import JobCreate
from kernelshift_server.settings import Settings


def check_training(
    request: JobCreate,
    sources: list[Dataset],
    target: Dataset | None,
    settings: Settings,
    usual_task: Task | None,
) -> None:
    """`usual_task` is that of the model's versions, if it has any."""
    method = find_method(request.method, has_target=target is not None)
    params = method.params.checked(request.params)
    if len(set(request.sources)) < len(request.sources):
        raise InvalidInput("`sources` names a dataset twice. List each one once.")
    for source in sources:
        if not (source.classes or source.is_numeric):
            raise InvalidInput(
                f"The source {source.name!r} ({source.id}) has no labelled rows. "
                "Upload it with `label` set to its label column."
            )
    classes = merge_classes(source.classes for source in sources)
    rows, is_numeric = sum(s.rows for s in sources), any(s.is_numeric for s in sources)
    task = request.task or usual_task or params.task or evident_task(classes, is_numeric, rows)
    find_method(request.method, has_target=target is not None, task=task)
    check_labels(task, classes, is_numeric)
    if task == "classification" and len(classes) > (limit := settings.max_classes):
        raise InvalidInput(f"The sources have {len(classes)} classes, and the limit is {limit}.")
    columns = feature_columns(
        [source.columns for source in sources],
        None if target is None else target.columns,
        [dataset.label for dataset in (*sources, target) if dataset],
        request.ignore,
        request.weight,
        request.group,
    )
    params.check_rows(rows)
    if task == "regression":
        params.check_values()
    elif task:
        params.check_classes(classes)
    params.check_columns(columns)
