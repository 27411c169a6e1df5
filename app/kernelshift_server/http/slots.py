"""A limit on load."""

from kernelshift_server.errors import Overloaded


class Slots:
    """Admits a fixed number of requests at once and refuses the rest. For the event loop only."""

    def __init__(self, count: int, what: str) -> None:
        self.count, self.what, self.taken = count, what, 0

    def take(self) -> None:
        if self.taken >= self.count:
            raise Overloaded(f"The service is busy with {self.count} {self.what}. Retry shortly.")
        self.taken += 1

    def release(self, *error: object) -> None:
        self.taken -= 1

    __enter__, __exit__ = take, release
