import typer

from kernelshift_server.commands.options import DataDir, settings_for

app = typer.Typer()


@app.command()
def worker(data_dir: DataDir = None) -> None:
    """Run jobs, one at a time, for the scale-out set-up."""
    from kernelshift_server.errors import Conflict
    from kernelshift_server.jobs.broker import Broker
    from kernelshift_server.platform.cleanup import cleaning_up
    from kernelshift_server.platform.db import Database
    from kernelshift_server.platform.logs import configure_logging
    from kernelshift_server.platform.preflight import prepare, require_whole_setup

    settings = settings_for(data_dir)
    if not settings.broker_url:
        raise Conflict(
            "A worker needs KERNELSHIFT_BROKER_URL. Without a broker, `kernelshift serve` runs "
            "the jobs itself."
        )
    require_whole_setup(settings)
    configure_logging(settings.log_level)
    database = Database(settings)
    with cleaning_up(database, prepare(settings, database)):
        Broker(settings, database).work()
