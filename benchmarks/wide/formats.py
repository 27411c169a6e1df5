"""Files in every format, read and uploaded; and tables turned into features."""

import gzip
import http.client
import json
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.json
import pyarrow.parquet
from python_calamine import CalamineWorkbook
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from benchmarks.wide.harness import Table, command, measure, service
from kernelshift.tables import Encoder, ReadOptions, as_table, read_table
from kernelshift_server.client import Client

SMALL = 200
quickly = partial(measure, budget=0.3)


def numbers(rows, columns=50):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, columns)).round(6)).add_prefix("f")
    return frame.assign(y=rng.integers(2, size=rows))


def wide(rows):
    return numbers(rows, 5000)


@cache
def mixed(rows):
    rng = np.random.default_rng(1)
    words = np.array([f"w{i}" for i in range(5000)], object)
    frequencies = 1 / np.arange(1, 5001)
    frame = numbers(rows, 8)
    return frame.assign(
        f0=frame.f0.mask(rng.random(rows) < 0.05),
        id=[f"r{i}" for i in range(rows)],
        colour=rng.choice(["red", "green", "blue"], rows),
        seen=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(3e7, size=rows), "s"),
        note=list(map(" ".join, rng.choice(words, (rows, 8), p=frequencies / frequencies.sum()))),
    )


def multiline(rows):
    frame = mixed(rows)
    return frame.assign(note=frame.note.str.replace(" w7 ", "\nw7 "))


def scattered(rows):
    rng = np.random.default_rng(2)
    X = sparse.csr_matrix(sparse.random_array((rows, 200_000), density=1e-4, rng=rng))
    return X, rng.integers(2, size=rows)


def write_csv(frame, path):
    table = pa.Table.from_pandas(frame)
    with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file:
        pyarrow.csv.write_csv(table, file)


def write_european(frame, path):
    options = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}
    frame.to_csv(path, index=False, lineterminator="\r\n", **options)


def read_european(path):
    convert = pyarrow.csv.ConvertOptions(decimal_point=",", timestamp_parsers=["%d.%m.%Y %H:%M"])
    return pyarrow.csv.read_csv(path, None, pyarrow.csv.ParseOptions(delimiter=";"), convert)


def read_csv_with(**parsing):
    return partial(pyarrow.csv.read_csv, parse_options=pyarrow.csv.ParseOptions(**parsing))


def read_workbook(path):
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    return sheet.to_python()[1:]


class Format(NamedTuple):
    suffix: str
    write: Callable
    read: Callable
    """The bare reader. What it returns has a length, the number of rows."""


CSV = Format("csv", write_csv, pyarrow.csv.read_csv)
TSV = Format(
    "tsv", partial(pd.DataFrame.to_csv, sep="\t", index=False), read_csv_with(delimiter="\t")
)
PARQUET = Format("parquet", pd.DataFrame.to_parquet, pyarrow.parquet.read_table)
ARROW = Format("arrow", pd.DataFrame.to_feather, pyarrow.feather.read_table)
JSON_LINES = Format(
    "jsonl",
    lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    pyarrow.json.read_json,
)
XLSX = Format("xlsx", lambda frame, path: frame.to_excel(path, index=False), read_workbook)
SVMLIGHT = Format(
    "svm",
    lambda data, path: dump_svmlight_file(*data, str(path)),
    lambda path: load_svmlight_file(path)[1],
)

# A name, the format, the data, and the numbers of rows.
FILES = [
    ("CSV, numbers", CSV, numbers, [SMALL, 100_000]),
    ("CSV, mixed", CSV, mixed, [SMALL, 100_000]),
    ("CSV, wide", CSV, wide, [1000]),
    ("CSV, gzipped", CSV._replace(suffix="csv.gz"), mixed, [100_000]),
    ("CSV, European", Format("csv", write_european, read_european), mixed, [100_000]),
    (
        "CSV, multiline",
        CSV._replace(read=read_csv_with(newlines_in_values=True)),
        multiline,
        [100_000],
    ),
    ("TSV, mixed", TSV, mixed, [100_000]),
    ("Parquet, numbers", PARQUET, numbers, [100_000]),
    ("Parquet, mixed", PARQUET, mixed, [SMALL, 100_000]),
    ("Parquet, wide", PARQUET, wide, [1000]),
    ("Arrow, mixed", ARROW, mixed, [SMALL, 100_000]),
    ("JSON Lines, mixed", JSON_LINES, mixed, [SMALL, 100_000]),
    ("JSON Lines, wide", JSON_LINES, wide, [SMALL]),
    ("xlsx, mixed", XLSX, mixed, [SMALL, 10_000]),
    ("svmlight, sparse", SVMLIGHT, scattered, [SMALL, 50_000]),
]


def upload(server, path):
    """With sendfile, so that the caller takes next to none of the cores that are measured."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.putrequest("POST", f"/v1/datasets?label=y&name={path.name}")
    connection.putheader("Content-Length", str(path.stat().st_size))
    connection.endheaders()
    with path.open("rb") as file:
        connection.sock.sendfile(file)
    reply = json.load(connection.getresponse())
    connection.close()
    return reply["rows"]


def written(folder, file_format, data):
    file_format.write(data, path := folder / f"table.{file_format.suffix}")
    return path


def file_row(server, model, file_format, make, rows):
    def read():
        return len(read_table(path, ReadOptions(label="y")))

    path = written(server.folder, file_format, make(rows // 10))
    tenth = quickly(read) if rows > SMALL else None
    path = written(server.folder, file_format, make(rows))
    ours, bare = quickly(read), quickly(lambda: len(file_format.read(path)))
    sent = quickly(lambda: upload(server, path), server=server)
    words = ("models", "evaluate", model, path, "--label", "y")
    assert ours.result == bare.result == sent.result == rows
    return {
        "MB": path.stat().st_size / 1e6,
        "`read_table`, ms": 1000 * ours.seconds,
        "Bare reader, ms": 1000 * bare.seconds,
        "Ratio": bare.seconds / ours.seconds,
        "MiB": round(ours.mib),
        "Growth": ours.seconds / tenth.seconds if tenth else "",
        "Upload, ms": 1000 * sent.seconds,
        "Server MiB": round(sent.mib),
        "CLI, ms": 1000 * quickly(lambda: command(server, *words)).seconds,
    }


def formats(wanted):
    """`read_table` against the format's bare reader (pyarrow's, calamine, or scikit-learn's for
    svmlight). We also find the header, infer kinds, check every value and find the classes, so a
    ratio below 1 is expected. *Growth* is our time over that for a tenth of the rows. *Upload* is
    `POST /v1/datasets`, and *CLI* is `kernelshift models evaluate`, which starts, uploads, scores
    with a small model and deletes.

    *Numbers* has 50 columns, *wide* 5,000, and *sparse* 200,000 with 20 values a row. *Mixed* has
    eight numbers, an identifier, a category, a time and eight words of text. So do the other CSV
    files: *European* with semicolons, decimal commas and `31.01.2024`, and *multiline* with line
    breaks in some cells.
    """
    with service() as server:

        @cache
        def model(make):
            path = written(server.folder, SVMLIGHT if make is scattered else CSV, make(50))
            command(server, "train", path, "--label", "y", "--model", make.__name__)
            return make.__name__

        for name, file_format, make, sizes in FILES:
            for rows in sizes:
                if wanted(title := f"{name}, {rows:,} rows"):
                    yield {"File": title} | file_row(server, model(make), file_format, make, rows)


def uploads(wanted):
    """A CSV of 50 numbers and a label over loopback, against `pyarrow.csv.read_csv` on the same
    file and cores: the best of five turns, after each of which both discard their result. An upload
    also receives the file, checks every value, writes Parquet, hashes both files and flushes to
    disk. The target is a ratio of 0.5 at 200 MB. The Python client and the CLI send a multipart
    body, and their work shares the cores here.
    """
    with service() as server, Client(server.url) as client:
        ways = {
            "raw body": partial(upload, server),
            "Python client": lambda path: client.upload(path, label="y").rows,
        }
        for megabytes, rows in ((20, 42_500), (200, 425_000)):
            if titles := {way: t for way in ways if wanted(t := f"{megabytes} MB, {way}")}:
                path = written(server.folder, CSV, numbers(rows))
            for way, title in titles.items():
                send, read = partial(ways[way], path), partial(CSV.read, path)
                sent, bare = [], []
                for _ in range(5):
                    sent.append(measure(send, server=server, budget=0))
                    for dataset in server.http.get("/v1/datasets").json()["items"]:
                        server.http.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()
                    bare.append(measure(read, budget=0).seconds)
                assert sent[0].result == rows
                seconds = min(each.seconds for each in sent)
                yield {
                    "Upload": title,
                    "Ours, s": seconds,
                    "Bare reader, s": min(bare),
                    "Ratio": min(bare) / seconds,
                    "Server MiB": round(max(each.mib for each in sent)),
                }


def column_transformer(frame):
    numeric = [name for name in frame if name.startswith("f")]
    text = TfidfVectorizer(ngram_range=(1, 2), min_df=2, max_features=50_000, sublinear_tf=True)
    others = {
        "colour": (OneHotEncoder(handle_unknown="ignore"), ["colour"]),
        "seen": (FunctionTransformer(lambda times: times.astype("int64")), ["seen"]),
        "note": (text, "note"),
    }
    return make_column_transformer(
        (SimpleImputer(strategy="median", add_indicator=True), numeric),
        *(step for name, step in others.items() if name in frame),
    )


def encoder_row(frame):
    def fit():
        return Encoder.fit(as_table(frame, "y"))

    fitted, peer = quickly(fit), quickly(lambda: column_transformer(frame).fit(frame))
    encoder, transformer = fitted.result, peer.result
    ours, theirs = (quickly(partial(each.transform, frame)) for each in (encoder, transformer))
    assert ours.result.shape == theirs.result.shape
    row, tenth = as_table(frame[:1], columns=encoder.columns).records(1), frame[: len(frame) // 10]
    one = quickly(lambda: [encoder.transform(row) for _ in range(100)]).seconds / 100
    return {
        "Fit, ms": 1000 * fitted.seconds,
        "Fit ratio": peer.seconds / fitted.seconds,
        "Transform, ms": 1000 * ours.seconds,
        "Transform ratio": theirs.seconds / ours.seconds,
        "MiB": round(max(fitted.mib, ours.mib)),
        "Growth": ours.seconds / quickly(lambda: encoder.transform(tenth)).seconds,
        "One row, µs": 1e6 * one,
        "One row ratio": quickly(partial(transformer.transform, frame[:1])).seconds / one,
    }


def encoder(wanted):
    """`Encoder` on a data frame, against scikit-learn's `ColumnTransformer` with a median imputer,
    one-hot coding and TF-IDF of words and pairs, which gives as many features. Our fit also infers
    the kinds. One row is a JSON object for us, and a ready data frame for the peer. *Growth* is the
    time to transform over that for a tenth of the rows.
    """
    tables = [
        ("50 numbers", numbers, [SMALL, 100_000]),
        ("5,000 numbers", wide, [1000]),
        (
            "8 numbers, a category, a time",
            lambda n: mixed(n).drop(columns="note"),
            [SMALL, 100_000],
        ),
        ("The same and a text", mixed, [SMALL, 50_000]),
    ]
    for name, make, sizes in tables:
        for rows in sizes:
            if wanted(title := f"{name}, {rows:,} rows"):
                yield {"Table": title} | encoder_row(make(rows))


TABLES = {
    "formats": Table("File formats", formats),
    "uploads": Table("Large uploads", uploads),
    "encoder": Table("From tables to features", encoder),
}
