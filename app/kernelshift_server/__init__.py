"""The kernelshift service: HTTP API, training jobs, registry and clients."""
