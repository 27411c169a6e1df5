"""The Alembic scripts that `kernelshift_server.migrate` applies."""
