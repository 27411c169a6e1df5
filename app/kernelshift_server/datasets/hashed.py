"""Hash and flush a large file while it is written, so that neither is left for the end."""

import hashlib
import io
import os
from pathlib import Path
from typing import Any

_FLUSH_BYTES = 2**24


class HashedFile(io.BufferedWriter):
    """If `durable`, little is left for the flush that stores it."""

    def __init__(self, path: Path, *, durable: bool = False) -> None:
        super().__init__(io.FileIO(path, "wb"))
        self.sha256 = hashlib.sha256()
        self._durable, self._unflushed = durable, 0

    def write(self, data: Any) -> int:
        self.sha256.update(data)
        self._unflushed += (size := super().write(data))
        if self._durable and self._unflushed >= _FLUSH_BYTES:
            os.fsync(self.fileno())
            self._unflushed = 0
        return size
