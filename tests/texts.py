"""Made-up reviews, and a tiny sentence model that knows their synonyms and needs no hub."""

import json

import numpy as np
import pandas as pd
import pytest

from kernelshift.tables.sentences.finding import find
from kernelshift.tables.sentences.runtime import NoSentenceModel

GOOD = {"source": ["good", "great", "excellent"], "target": ["wonderful", "superb", "fantastic"]}
BAD = {"source": ["bad", "awful", "poor"], "target": ["terrible", "horrible", "dreadful"]}
OTHERS = [
    ["honestly", "well", "frankly", "so"],
    ["the", "this", "our", "that"],
    ["phone", "meal", "film", "room", "car", "book", "coat", "trip"],
    ["today", "again", "overall", "yesterday", "lately"],
]
WORDS = ["[UNK]", "[CLS]", "was"]
WORDS += [word for words in (*GOOD.values(), *BAD.values(), *OTHERS) for word in words]
WIDTH = 8


def reviews(rows=200, domain="source", seed=0):
    """A frame of one text column, and its labels. The domains praise and blame in other words."""
    rng = np.random.default_rng(seed)
    y = rng.choice(["no", "yes"], rows)

    def text(label):
        *start, end = map(rng.choice, OTHERS)
        return " ".join([*start, "was", rng.choice((GOOD if label == "yes" else BAD)[domain]), end])

    return pd.DataFrame({"review": list(map(text, y))}), y


def token_vectors(seed=0, knows_synonyms=True):
    vectors = np.random.default_rng(seed).normal(size=(len(WORDS), WIDTH)).astype(np.float32)
    for sign, words in ((1, GOOD), (-1, BAD)) if knows_synonyms else ():
        vectors[[WORDS.index(word) for word in words["source"] + words["target"]], 0] = 10 * sign
    return vectors


def write_model(folder, vectors=None, *, mixes_rows=False):
    """A model that looks each token up. With `mixes_rows`, it adds the batch's largest values."""
    vectors = token_vectors() if vectors is None else vectors
    folder.mkdir(parents=True, exist_ok=True)
    first = [{"SpecialToken": {"id": "[CLS]", "type_id": 0}}]
    first += [{"Sequence": {"id": "A", "type_id": 0}}]
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": first,
            "pair": [*first, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"[CLS]": {"id": "[CLS]", "ids": [1], "tokens": ["[CLS]"]}},
        },
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: number for number, word in enumerate(WORDS)},
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "model.onnx").write_bytes(_graph(vectors, mixes_rows))
    return folder


def _graph(vectors, mixes_rows):
    """The field numbers are those of onnx.proto."""

    def node(operation, inputs, output):
        return 1, _message(*((1, name) for name in inputs), (2, output), (4, operation))

    def value(name, element_type):
        return _message((1, name), (2, _message((1, _message((1, element_type))))))

    nodes = [node("Gather", ["table", "input_ids"], "own" if mixes_rows else "out")]
    if mixes_rows:
        nodes += [node("ReduceMax", ["own"], "top"), node("Add", ["own", "top"], "out")]
    table = _message(*((1, n) for n in vectors.shape), (2, 1), (8, "table"), (9, vectors.tobytes()))
    ends = (11, value("input_ids", 7)), (12, value("out", 1))
    return _message((1, 8), (7, _message(*nodes, (2, "g"), (5, table), *ends)), (8, b"\x10\x0d"))


def _message(*fields):
    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    def field(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        value = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(value)) + value

    return b"".join(field(*each) for each in fields)


@pytest.fixture
def tiny_model(tmp_path, monkeypatch):
    """The folder of a tiny model, which the environment names."""
    monkeypatch.setenv("KERNELSHIFT_TEXT_MODEL", str(folder := write_model(tmp_path / "tiny")))
    return folder


@pytest.fixture
def default_model(monkeypatch):
    monkeypatch.delenv("KERNELSHIFT_TEXT_MODEL", raising=False)
    try:
        return find(None)
    except NoSentenceModel as error:
        pytest.skip(f"needs the default sentence model: {error}")
