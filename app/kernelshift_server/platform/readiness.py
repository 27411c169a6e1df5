"""Whether the components that the service depends on answer."""

import asyncio
from collections.abc import Callable

from kernelshift_server.errors import Unavailable

PATIENCE_SECONDS = 3


class Readiness:
    """Callers share a check that is under way, so a silent component ties up one thread."""

    def __init__(self, checks: dict[str, Callable[[], None]]) -> None:
        self.checks = checks
        """A function for each component, which raises `Unavailable` if that is down."""
        self._running: asyncio.Future[str | None] | None = None
        self._part = ""

    async def require(self) -> None:
        if self._running is None or self._running.done():
            self._running = asyncio.get_running_loop().run_in_executor(None, self._first_fault)
        running = self._running
        await asyncio.wait([running], timeout=PATIENCE_SECONDS)
        if not running.done():
            raise Unavailable(f"The {self._part} is slow to answer. Retry shortly.")
        if fault := running.result():
            raise Unavailable(fault)

    def _first_fault(self) -> str | None:
        try:
            for name, check in self.checks.items():
                self._part = name
                check()
        except Unavailable as error:
            return str(error)
        return None
