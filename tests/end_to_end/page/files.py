"""Made-up tables, as files for the browser."""

import numpy as np

# Each would leave an element with the id "planted" if it were ever parsed as HTML.
LENGTH = "<b id=planted>length</b>"
COLOUR = "colour\"'><i id=planted>"
LABEL = "<u id=planted>size"
LONG, SHORT = "<img id=planted src=x>", "it's short"
SOURCE_FILE = "<hr id=planted>.csv"


def rows(count, seed, offset=0.0):
    rng = np.random.default_rng(seed)
    for number in range(count):
        is_long = rng.random() < 0.5
        yield {
            "id": f"={seed}-{number}",
            LENGTH: round(rng.normal(4 * is_long, 0.6) + offset, 3),
            "width": round(rng.normal(2 * is_long, 1), 3),
            COLOUR: rng.choice(["<s id=planted>", "blü"], p=[0.8, 0.2] if offset else [0.3, 0.7]),
            LABEL: LONG if is_long else SHORT,
        }


def table_file(name, records, without=(), encoding="utf-8"):
    records = list(records)
    names = [key for key in records[0] if key not in without]
    lines = [names, *([record[key] for key in names] for record in records)]
    text = "".join(
        ",".join('"{}"'.format(str(v).replace('"', '""')) for v in line) + "\n" for line in lines
    )
    return {"name": name, "mimeType": "application/vnd.ms-excel", "buffer": text.encode(encoding)}


SOURCE = table_file(SOURCE_FILE, rows(300, 0))
TARGET = table_file("target.csv", rows(300, 1, offset=1.5), without=[LABEL])
LABELLED_TARGET = table_file("target.csv", rows(300, 1, offset=1.5))
