"""The training process's entry point. It lowers its priority before it imports anything large."""

import json
import os
import queue
import signal
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

NICENESS = 10


def main() -> None:
    # On Linux a priority belongs to a thread, and only threads started later inherit it.
    os.setpriority(os.PRIO_PROCESS, 0, max(NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    pipe = Connection(int(sys.argv[1]))
    orders: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    sending = threading.Lock()

    def listen() -> None:
        try:
            while True:
                orders.put(json.loads(pipe.recv_bytes()))
        finally:
            os._exit(0)  # The parent is gone.

    def send(message: dict[str, Any]) -> None:
        with sending:
            pipe.send_bytes(json.dumps(message).encode())

    threading.Thread(target=listen, daemon=True).start()
    from kernelshift_server.jobs.attempt import serve

    serve(orders, send)


if __name__ == "__main__":
    main()
