"""Finds the sentence model that the operator has named, on the hub or in a folder."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kernelshift.tables.sentences.runtime import GRAPH, TOKENIZER, NoSentenceModel, require_extra
from kernelshift.tables.sentences.weights import FILES, Weights, held, shared

SETTING = "KERNELSHIFT_TEXT_MODEL"
DEFAULT = "Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9"
DEFAULT_SHA256 = "beacd115249528db7834526b5aff7d86929cde66af8b025c0276ecf8b417bb25"
HUB_SECONDS = 5.0
"""A hub that takes longer to answer counts as unreachable."""

_ON_THE_HUB = re.compile(r"\w[\w.-]*/[\w.-]+(@.+)?")
_PLACES = {name: name for name in FILES} | {f"onnx/{GRAPH}": GRAPH}


class SentenceModel(NamedTuple):
    name: str
    weights: Weights


Finder = Callable[[], SentenceModel]
"""It raises NoSentenceModel if there is none."""


def hub_name(setting: str | None) -> str | None:
    """The setting as NAME or NAME@REVISION, unless it is a folder."""
    if not setting or setting == DEFAULT.partition("@")[0]:
        return DEFAULT
    return setting if _ON_THE_HUB.fullmatch(setting) and not Path(setting).is_dir() else None


def find_in_environment() -> SentenceModel:
    return find(os.environ.get(SETTING))


def find(setting: str | None) -> SentenceModel:
    require_extra()
    if (name := hub_name(setting)) is None:
        folder = Path(setting or "").expanduser().resolve()
        return SentenceModel(folder.name, _read(folder, folder.name))
    if name == DEFAULT and (weights := held(DEFAULT_SHA256)):
        return SentenceModel(name, weights)
    weights = _from_hub(name)
    if name == DEFAULT and weights.sha256 != DEFAULT_SHA256:
        raise NoSentenceModel(
            f"The files of the sentence model {name} do not have their known hash. Delete the "
            "model from the Hugging Face cache, so that it is fetched again."
        )
    return SentenceModel(name, weights)


def _from_hub(name: str) -> Weights:
    """The hub is asked only for what its cache on this machine lacks."""
    from huggingface_hub import model_info, snapshot_download, try_to_load_from_cache

    repository, _, pinned = name.partition("@")
    revision = pinned or None
    with suppress(NoSentenceModel, ValueError):
        if isinstance(path := try_to_load_from_cache(repository, TOKENIZER, None, revision), str):
            return _read(Path(path).parent, name)
    try:
        # A download retries for minutes before it gives up, and this does not.
        model_info(repository, revision=revision, timeout=HUB_SECONDS)
        folder = snapshot_download(repository, revision=revision, allow_patterns=list(_PLACES))
    except Exception as error:  # The hub's client passes on the errors of its own libraries.
        raise NoSentenceModel(
            f"The sentence model {name} could not be fetched from the Hugging Face hub "
            f"({type(error).__name__}). Check its name and the network, or set {SETTING} to a "
            "folder that holds it."
        ) from error
    return _read(Path(str(folder)), name)


def _read(folder: Path, name: str) -> Weights:
    paths = {file: folder / place for place, file in _PLACES.items() if (folder / place).is_file()}
    if missing := [file for file in (GRAPH, TOKENIZER) if file not in paths]:
        raise NoSentenceModel(
            f"The sentence model {name} has no {' and no '.join(missing)}. Set {SETTING} to a "
            f"model on the hub or a folder with {TOKENIZER}, and {GRAPH} or onnx/{GRAPH}."
        )
    try:
        return shared({file: path.read_bytes() for file, path in paths.items()})
    except OSError as error:
        raise NoSentenceModel(
            f"The sentence model {name} cannot be read: {error.strerror}. Check its files."
        ) from error
