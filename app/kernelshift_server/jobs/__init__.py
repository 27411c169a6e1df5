"""Background jobs: submitted to a table, claimed under a lease, run in a training process."""
