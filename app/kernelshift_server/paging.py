from kernelshift_server.http.paging import *  # noqa: F403
