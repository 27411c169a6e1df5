"""What every feature stands on: the database, the file store, their upkeep, logs and metrics."""
