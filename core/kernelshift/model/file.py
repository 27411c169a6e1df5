"""The model file: a zip of `manifest.json`, plain `.npy` arrays, and any sentence model's weights.

Reading it runs nothing. The sentence model's graph first runs when the model is given a text.
"""

import io
import json
import math
import os
import tempfile
import zipfile
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from kernelshift.errors import InvalidInput
from kernelshift.model.fitted import Model
from kernelshift.model.upgrade import from_format_1
from kernelshift.tables.sentences.finding import DEFAULT_SHA256
from kernelshift.tables.sentences.weights import FOLDER, Weights, read_weights

FORMAT = 2
MANIFEST = "manifest.json"
MAX_BYTES = 16 * 2**30
MAX_MANIFEST_BYTES = 256 * 2**20
MAX_MEMBERS = 200_000
MAX_CONTAINERS = 1_000_000  # Of the manifest: a column has about five.
# `save` does not compress. Another program's archive may unpack to so many times its size.
MAX_RATIO, SMALL_BYTES = 100, 8 * 2**20
# zipfile unpacks the others without a bound on memory.
_BOUNDED_COMPRESSION = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)

File = str | os.PathLike[str] | IO[bytes]


def save(model: Any, file: File, *, with_weights: bool = True) -> None:
    """Write a fitted estimator or a loaded model to a path or an open binary file.

    A store of many models can keep their sentence model apart, and give `load` its `weights`.
    """
    fitted = model if isinstance(model, Model) else model.model_
    if not isinstance(file, str | os.PathLike):
        _write(fitted, file, with_weights)
        return
    # A failure halfway must not cost the file that was there. Like the data, it is private.
    path = Path(file)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.touch(0o600)
        _write(fitted, draft, with_weights)
        draft.replace(path)


def load(
    file: File, *, max_bytes: int = MAX_BYTES, weights: Weights | None = None, trusted: bool = False
) -> Model:
    """Read a model file, and check it. It may unpack to at most `max_bytes`.

    A sentence model is a graph that prediction runs. Unless the file is `trusted`, it may carry
    only the default one.
    """
    with (
        Path(file).open("rb")
        if isinstance(file, str | os.PathLike)
        else nullcontext(file) as stream
    ):
        try:
            model = _read(stream, max_bytes, weights)
            model.check()
        except ValidationError as error:
            fault = error.errors()[0]
            cause = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
            raise InvalidInput(f"This is not a usable model file: {cause}.") from error
        except (MemoryError, OSError):
            raise
        except Exception as error:  # A damaged file can trip zipfile and numpy in many ways.
            raise InvalidInput(f"This is not a usable model file: {error}.") from error
    meaning = model.encoder.meaning
    if meaning and not (trusted or weights or meaning.weights.sha256 == DEFAULT_SHA256):
        raise InvalidInput(
            "The file carries a sentence model other than the default, which prediction would "
            "run. If you trust its maker, load it with trusted=True."
        )
    return model


@cache
def _adapter() -> TypeAdapter[Model]:
    return TypeAdapter(Model)


def _write(model: Model, file: File, with_weights: bool) -> None:
    arrays: dict[str, np.ndarray] = {}
    manifest = {
        "format": FORMAT,
        "model": _adapter().dump_python(model, mode="json", context=arrays),
    }
    # A bare ZipInfo has a fixed date, so that equal models give equal files.
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest))
        for key, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)
        if with_weights and (meaning := model.encoder.meaning):
            meaning.weights.write(archive)


def _read(stream: IO[bytes], max_bytes: int, weights: Weights | None) -> Model:
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        packed = stream.seek(0, io.SEEK_END)
        max_bytes = min(max_bytes, SMALL_BYTES + MAX_RATIO * packed)
        if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > max_bytes:
            raise ValueError(f"it unpacks to over {max_bytes:,} bytes or {MAX_MEMBERS:,} files")
        if any(not 0 <= member.header_offset < packed for member in members):
            raise ValueError("its list of files is damaged")
        if any(member.compress_type not in _BOUNDED_COMPRESSION for member in members):
            raise ValueError("it uses a compression other than deflate")
        if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
            raise ValueError(f"its manifest is over {MAX_MANIFEST_BYTES:,} bytes")
        text = _content(archive, archive.getinfo(MANIFEST))
        if text.count(b"[") + text.count(b"{") > MAX_CONTAINERS:
            raise ValueError(f"its manifest has over {MAX_CONTAINERS:,} arrays and objects")
        manifest = json.loads(text, parse_constant=_refuse)
        if manifest["format"] not in range(1, FORMAT + 1):
            raise ValueError(
                f"it has format {manifest['format']!r}, and this release reads up to format "
                f"{FORMAT}; upgrade kernelshift"
            )
        arrays: dict[str, Any] = {
            member.filename.removesuffix(".npy"): _array(_content(archive, member))
            for member in members
            if member.filename != MANIFEST and not member.filename.startswith(FOLDER)
        }
        if weights := weights or read_weights(archive):
            arrays[weights.sha256] = weights
    fields = manifest["model"]
    if manifest["format"] == 1:
        fields = from_format_1(fields, arrays)
    return _adapter().validate_python(fields, context=arrays)


def _content(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """A member's bytes, up to the size that it declares, whatever it really unpacks to."""
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _array(content: bytes) -> np.ndarray:
    """Unlike `np.load`, this never allocates what a header merely claims."""
    header = io.BytesIO(content)
    np.lib.format.read_magic(header)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(header)
    if dtype.kind not in "biuf" or fortran_order:
        raise ValueError(f"it holds an array of {dtype}, where only plain numbers may be")
    array = np.frombuffer(content, dtype, math.prod(shape), header.tell()).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError("it holds NaN or infinite values")
    return array


def _refuse(constant: str) -> None:
    raise ValueError(f"its manifest holds {constant}")
