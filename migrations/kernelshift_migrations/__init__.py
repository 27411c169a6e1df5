"""The Alembic scripts that `kernelshift_server.platform.migrate` applies."""
