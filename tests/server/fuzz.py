"""Seeded mutations of sound input, for the parsers that we wrote. Only a refusal may come of one.

python -m tests.server.fuzz [ROUNDS] [SEED]
"""

import datetime
import gzip
import io
import json
import random
import struct
import sys
import tempfile
import traceback
import zipfile
from collections import Counter
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from kernelshift.errors import InvalidInput
from kernelshift.tables import Limits, ReadOptions, as_table, read_table
from kernelshift.tables.stored import write_stored
from kernelshift.training import train
from kernelshift_server.errors import ServiceError
from kernelshift_server.http import long_json
from kernelshift_server.registry.service import accept_file, describe
from kernelshift_server.serving import mlflow, native, open_inference
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.scoring import score
from kernelshift_server.serving.wire import Call
from kernelshift_server.settings import Settings
from tests.server.models import mixed_model, model_file, numeric_model, records

SETTINGS = Settings()
LIMITS = Limits(rows=10**5, columns=1000, sparse_columns=10**6, classes=50, bytes=2**24)
TOKENS = [
    *b'" , ; \t { } [ ] : - . e 0 \\ = null NaN 1e999 sep= \x00 \xff \xef\xbb\xbf'.split(b" ")
]
TOKENS += [b"\n", b"\r", b" ", b"9" * 25, b"\xff\xff\xff\x7f", b"\x00" * 4]
VALUES = [None, True, -1, 0, 1, 2, 2**31, 2**64, 0.5, -1e308, "", "x", "0", "1", [], [[]], {}, [1]]


def mutated_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        new = rng.choice([rng.choice(TOKENS), rng.randbytes(1), content[other : other + 30], b""])
        content[at : at + rng.choice([len(new), len(new), len(new), 0, 1, 20])] = new
    return bytes(content)


def mutated_json(document, rng):
    """One value somewhere is replaced, removed or repeated."""
    root = [json.loads(json.dumps(document))]
    parent, key = root, 0
    while isinstance(node := parent[key], list | dict) and node and rng.random() < 0.9:
        parent, key = node, rng.choice(list(node if isinstance(node, dict) else range(len(node))))
    action = rng.random()
    if action < 0.15 and parent is not root:
        del parent[key]
    elif action < 0.3:
        parent[key] = node * 2 if isinstance(node, list) else [node, node]
    else:
        parent[key] = rng.choice(VALUES)
    return json.dumps(root[0]).encode()


def mutated_zip(content, rng):
    """Most changes to the archive's own bytes would end at its checksums."""
    if rng.random() < 0.15:
        return mutated_bytes(content, rng)
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w") as copy:
        names = source.namelist()
        chosen = rng.choice(names + [n for n in names if "manifest" in n or "sheet1" in n] * 10)
        for name in names:
            member = source.read(name)
            if name == chosen and name.endswith(".json"):
                member = mutated_json(json.loads(member), rng)
            elif name == chosen and name.endswith(".npy") and rng.random() < 0.6:
                member = mutated_array(member, rng)
            elif name == chosen:
                member = mutated_bytes(member, rng)
            copy.writestr(name, member)
    return file.getvalue()


def mutated_array(content, rng):
    array, file = np.load(io.BytesIO(content)), io.BytesIO()
    forms = [array[:0], array[1:], array.T, array[None], array.ravel(), array > 0, array * 0]
    forms += [array.astype(kind) for kind in ("i1", ">f8", "f2")] + [-array.astype("f8") - 1]
    np.save(file, np.ascontiguousarray(rng.choice(forms)))
    return file.getvalue()


@cache
def sound_files():
    rows = [
        row | {"day": datetime.date(2020, 1, 1 + i), "n": i % 5 or None, "y": "ab"[i % 2]}
        for i, row in enumerate(records(12))
    ]
    table, lines = pa.Table.from_pylist(rows), [list(rows[0]), *(list(r.values()) for r in rows)]

    def written(write):
        write(file := io.BytesIO())
        return file.getvalue()

    def arrow(file, **options):
        with pa.ipc.new_file(file, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as out:
            out.write_table(table)

    def text(separator, quote=""):
        cells = ([f"{quote}{cell}{quote}" for cell in line] for line in lines)
        return "\n".join(map(separator.join, cells)).encode()

    book = openpyxl.Workbook()
    for line in lines:
        book.active.append(line)
    parquet = partial(pq.write_table, table, compression="none", store_schema=False)
    return [
        ("csv", text(",")),
        ("csv", b"A title\r\n\r\n" + text(";", '"').replace(b".", b",")),
        ("csv", gzip.compress(text("\t"), mtime=0)),
        ("jsonl", "\n".join(json.dumps(row, default=str) for row in rows).encode()),
        ("svmlight", b"1 1:0.5 7:2\n-1 2:1e-3 # note\n1 qid:3 4:1\n"),
        ("parquet", written(parquet)),
        ("parquet", written(partial(parquet, use_dictionary=False, data_page_version="2.0"))),
        ("arrow", written(arrow)),
        ("arrow", written(partial(arrow, compression="zstd"))),
        ("xlsx", written(book.save)),
    ]


def table_file(rng):
    kind, content = rng.choice(sound_files())
    content = (mutated_zip if kind == "xlsx" else mutated_bytes)(content, rng)
    options = ReadOptions(format=kind, label=rng.choice(["y", None]))
    write_stored(io.BytesIO(), [read_table(content, options, limits=LIMITS)])


@cache
def sound_requests():
    numeric, mixed = Served("m", 1, numeric_model()), Served("m", 1, mixed_model())
    X, rows = [[0.5, 1, -2], [3, 4, 5]], records(2)
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    tensors = [
        {"name": name, "shape": [2, 1], "datatype": "FP32" if name == "length" else "BYTES"}
        for name in columns
    ]
    packed = [
        np.float32(values).tobytes()
        if name == "length"
        else b"".join(struct.pack("<I", len(text.encode())) + text.encode() for text in values)
        for name, values in columns.items()
    ]
    plain = [tensor | {"data": columns[tensor["name"]]} for tensor in tensors]
    binary = [
        tensor | {"parameters": {"binary_data_size": len(data)}}
        for tensor, data in zip(tensors, packed, strict=True)
    ]
    matrix = {"name": "x", "shape": [2, 3], "data": X}
    split = {"columns": ["c", "a", "b"], "data": X}
    return [
        (open_inference.decode, mixed, {"inputs": binary}, b"".join(packed)),
        (open_inference.decode, mixed, {"inputs": plain, "outputs": [{"name": "labels"}]}, b""),
        (open_inference.decode, numeric, {"inputs": [matrix | {"datatype": "FP64"}]}, b""),
        (open_inference.decode, numeric, {"inputs": [matrix | {"datatype": "INT32"}]}, b""),
        (mlflow.decode, numeric, {"dataframe_split": split}, b""),
        (mlflow.decode, mixed, {"dataframe_records": rows}, b""),
        (mlflow.decode, mixed, {"inputs": columns}, b""),
        (mlflow.decode, mixed, {"instances": [columns]}, b""),
        (native.decode, numeric, {"rows": X}, b""),
        (native.decode, mixed, {"rows": rows}, b""),
    ]


def tensors_and_rows(rng):
    decode, served, document, binary = rng.choice(sound_requests())
    body = json.dumps(document).encode()
    if binary and rng.random() < 0.4:
        binary = mutated_bytes(binary, rng)
    else:
        body = mutated_json(document, rng) if rng.random() < 0.75 else mutated_bytes(body, rng)
    body += b" " * rng.choice([0, 0, 10_000])  # A longer body has another parser.
    headers = {open_inference.HEADER_LENGTH: b"%d" % len(body)} if binary else {}
    headers[b"content-type"] = b"application/json"
    with patch.object(long_json, "PIECE_BYTES", rng.choice([8, 2**18, 2**18])):
        call = decode(body + binary, headers, served, SETTINGS)
    if isinstance(call, Call) and len(call.rows):
        call.reply(score(served, "m", call.rows)[0])


@cache
def sound_models():
    """Of today's format, and of the first release's, which has more methods and kinds of column."""
    values = as_table([row | {"y": 3 * row["length"]} for row in records()], label="y")
    models = (numeric_model((1, 2, 3)), mixed_model(), train("auto", {}, [values], None))
    earlier = sorted((Path(__file__).parents[1] / "fixtures").glob("*/data/files/models/*"))
    return [*map(model_file, models), *(path.read_bytes() for path in earlier)]


def stored_model(rng):
    """What is accepted must also be fit to register and to serve."""
    with tempfile.NamedTemporaryFile() as file:
        (path := Path(file.name)).write_bytes(mutated_zip(rng.choice(sound_models()), rng))
        model = accept_file(None, None, SETTINGS, path)  # Only a sentence model needs a store.
    describe(model)
    served = Served("m", 1, model)
    open_inference.metadata(served, [1])
    cells = {"number": 1.5, "date": "2020-01-02"}
    row = {column.name: cells.get(column.kind, "red") for column in model.encoder.columns}
    rows = [{"1": 0.5}] if model.encoder.columns[0].width else [row, dict.fromkeys(row)]
    call = native.decode(json.dumps({"rows": rows}).encode(), {}, served, SETTINGS)
    call.reply(score(served, "m", call.rows)[0])


TARGETS = {target.__name__: target for target in (table_file, tensors_and_rows, stored_model)}


def fuzz(name, rounds, seed=0):
    """How often the input was accepted or refused, and a traceback for each place that failed."""
    outcomes, faults = Counter(), {}
    for number in range(rounds):
        try:
            TARGETS[name](random.Random(f"{seed} {number}"))
            outcomes["accepted"] += 1
        except (InvalidInput, ServiceError):
            outcomes["refused"] += 1
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in Rust is no `Exception`.
            place = traceback.extract_tb(error.__traceback__)[-1][:2]
            faults.setdefault(place, f"Round {number}: {traceback.format_exc()}")
    return outcomes, list(faults.values())


if __name__ == "__main__":
    rounds, seed = map(int, [*sys.argv[1:], *(20_000, 0)[len(sys.argv) - 1 :]])
    for name in TARGETS:
        outcomes, faults = fuzz(name, rounds, seed)
        print(f"{name}: {dict(outcomes)}, {len(faults)} faults", *faults, sep="\n", flush=True)
