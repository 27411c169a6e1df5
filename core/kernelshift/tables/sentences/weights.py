"""The files of a sentence model. A process holds each set once, whichever models use it."""

import hashlib
import threading
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any
from weakref import WeakValueDictionary

import numpy as np
from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from kernelshift.tables.sentences.runtime import GRAPH, LIMITS, POOLING, TOKENIZER, Runtime

FILES = (GRAPH, TOKENIZER, POOLING, LIMITS)
FOLDER = "weights/"
"""Where the files are in a zip."""

_held: WeakValueDictionary[str, "Weights"] = WeakValueDictionary()
_holding = threading.Lock()
_remembered: ContextVar[dict[str, dict[str, np.ndarray]]] = ContextVar("remembered")


class Weights:
    """Get one from `shared`. Nothing in the files is parsed or run before `width` or `embed`."""

    def __init__(self, files: Mapping[str, bytes], sha256: str) -> None:
        self.files, self.sha256 = files, sha256
        self._started: Runtime | None = None
        self._starting = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """scikit-learn's users copy fitted estimators, and send them to other processes."""
        return shared, (self.files,)

    @property
    def width(self) -> int:
        return self._runtime().width

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A float32 row of length 1 for each text, and zeros for an empty one."""
        known = _remembered.get({}).setdefault(self.sha256, {"": np.zeros(self.width, np.float32)})
        if new := list(set(texts).difference(known)):
            known.update(zip(new, self._runtime().embed(new), strict=True))
        return np.array([known[text] for text in texts], np.float32).reshape(-1, self.width)

    def write(self, archive: zipfile.ZipFile) -> None:
        for name, content in sorted(self.files.items()):
            archive.writestr(zipfile.ZipInfo(FOLDER + name), content)

    def _runtime(self) -> Runtime:
        with self._starting:
            self._started = self._started or Runtime(self.files)
            return self._started


def shared(files: Mapping[str, bytes]) -> Weights:
    """The weights with these files. Their hash is that of what `sha256sum` prints for them."""
    lines = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    sha256 = hashlib.sha256("".join(lines).encode()).hexdigest()
    with _holding:
        return _held.setdefault(sha256, Weights(files, sha256))


def held(sha256: str) -> Weights | None:
    """The weights with this hash, if they are in memory."""
    return _held.get(sha256)


def read_weights(archive: zipfile.ZipFile) -> Weights | None:
    """The weights in a zip, if it has any. No more is unpacked than a member declares."""
    files = {}
    for member in archive.infolist():
        if member.filename in (FOLDER + name for name in FILES):
            with archive.open(member) as stream:
                files[member.filename.removeprefix(FOLDER)] = stream.read(member.file_size)
    return shared(files) if files else None


@contextmanager
def remembering() -> Iterator[None]:
    """Within the block, no text is embedded twice."""
    token = _remembered.set({})
    try:
        yield
    finally:
        _remembered.reset(token)


def _fetch(value: Any, info: ValidationInfo) -> Weights:
    weights = (info.context or {}).get(value) if isinstance(value, str) else value
    if not isinstance(weights, Weights):
        raise ValueError("the file lacks the weights with this hash")
    return weights


WeightsField = Annotated[
    Any, PlainValidator(_fetch), PlainSerializer(lambda weights: weights.sha256)
]
"""A field that a manifest holds as a hash. On reading, pydantic's context has the weights."""
