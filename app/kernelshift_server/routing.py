from kernelshift_server.http.routing import *  # noqa: F403
