from kernelshift_server.operations.logs import *  # noqa: F403
