from kernelshift_server.http.slots import *  # noqa: F403
