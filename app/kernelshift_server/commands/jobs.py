from typing import TYPE_CHECKING, Annotated

import typer

from kernelshift_server.commands import output
from kernelshift_server.commands.options import Limit, Service, option, with_option_groups
from kernelshift_server.commands.versions import describe_version

if TYPE_CHECKING:
    from kernelshift_server.client.replies import Job

jobs = typer.Typer()
app = typer.Typer()
app.add_typer(jobs, name="jobs")

JobId = Annotated[str, typer.Argument(metavar="ID")]
State = Annotated[str | None, option("queued, running, succeeded, failed or cancelled.")]
Model = Annotated[str | None, option("Only the jobs that train this model.", metavar="NAME")]


@jobs.callback(invoke_without_command=True)
@with_option_groups
def list_by_default(
    context: typer.Context,
    *,
    state: State = None,
    model: Model = None,
    limit: Limit = 20,
    service: Service,
) -> None:
    """List, follow and cancel jobs."""
    if not service.hand_on(context):
        _list(state, model, limit, service)


@jobs.command("list")
@with_option_groups
def list_(*, state: State = None, model: Model = None, limit: Limit = 20, service: Service) -> None:
    """List the newest jobs. This is the default."""
    _list(state, model, limit, service)


@jobs.command()
@with_option_groups
def show(id: JobId, *, service: Service) -> None:
    """Show where a job stands."""
    service.show(service.client.job(id), describe_job)


@jobs.command()
@with_option_groups
def wait(id: JobId, *, service: Service) -> None:
    """Follow a job to its end, and print the verdict."""
    finish(id, service)


@jobs.command()
@with_option_groups
def cancel(id: JobId, *, service: Service) -> None:
    """Stop a queued or running job."""
    service.show(service.client.cancel(id), describe_job)


def finish(id: str, service: Service) -> None:
    client = service.client
    try:
        with output.progress_bar("queued") as show_progress:
            job = client.wait(id, on_progress=show_progress)
    except KeyboardInterrupt:
        output.note(f"The job goes on. `kernelshift jobs cancel {id}` stops it.")
        raise
    if not job.model:
        service.show(job, describe_job)
        return
    service.show(client.trained_version(job), describe_version)
    if job.result and job.result.get("not_promoted"):
        output.note(f"Error: The version was not promoted. {job.result['not_promoted']}")
        raise typer.Exit(1)


def describe_job(job: "Job") -> None:
    _print_jobs([job])
    if job.error:
        output.say_wrapped(job.error)


def _list(state: str | None, model: str | None, limit: int, service: Service) -> None:
    service.show_newest(service.client.jobs(state, model), limit, _print_jobs)


def _print_jobs(jobs: list["Job"]) -> None:
    def row(job: "Job") -> tuple[str, ...]:
        subject = job.model or job.kind
        if job.model and job.result:
            subject += f":{job.result['version']}"
        stage = f" {job.progress:.0%}, {job.stage}" if job.state == "running" else ""
        return job.id, output.local_time(job.created_at), subject, job.state + stage

    output.print_table(["job", "created", "for", "state"], map(row, jobs))
