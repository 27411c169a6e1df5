import typer

app = typer.Typer()


@app.command()
def worker() -> None:
    """Run jobs, one at a time, for the scale-out set-up."""
    from kernelshift_server.errors import Conflict
    from kernelshift_server.jobs.broker import Broker
    from kernelshift_server.platform.cleanup import cleaning_up
    from kernelshift_server.platform.db import Database
    from kernelshift_server.platform.logs import configure_logging
    from kernelshift_server.platform.migrate import migrate
    from kernelshift_server.platform.storage import Storage
    from kernelshift_server.settings import Settings

    settings = Settings()
    if not settings.broker_url:
        raise Conflict(
            "A worker needs KERNELSHIFT_BROKER_URL. Without a broker, `kernelshift serve` runs "
            "the jobs itself."
        )
    configure_logging(settings.log_level)
    database = Database(settings)
    migrate(database)
    with cleaning_up(database, Storage(settings)):
        Broker(settings, database).work()
