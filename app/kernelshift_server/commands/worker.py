import typer

app = typer.Typer()


@app.command()
def worker() -> None:
    """Run jobs, one at a time, for the scale-out set-up."""
    from kernelshift_server.db import Database
    from kernelshift_server.errors import Conflict
    from kernelshift_server.logs import configure_logging
    from kernelshift_server.migrate import migrate
    from kernelshift_server.settings import Settings

    settings = Settings()
    if not settings.broker_url:
        raise Conflict(
            "A worker needs KERNELSHIFT_BROKER_URL. Without a broker, `kernelshift serve` runs "
            "the jobs itself."
        )
    from kernelshift_server.jobs.broker import Broker

    configure_logging(settings.log_level)
    database = Database(settings)
    migrate(database)
    Broker(settings, database).work()
