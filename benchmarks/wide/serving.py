"""Prediction: one request at a time, for each kind of model and each kind of body."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from scipy import sparse

from benchmarks import serving, serving_peers
from benchmarks.serving import answers_in, wait_for_warm_up
from benchmarks.wide.harness import Table, command, measure, service
from kernelshift.parallel import slices
from kernelshift.tables import as_table
from kernelshift_server.client import Client
from tests.server.models import register

TRAINING_ROWS = 2000
BUDGET_SECONDS = 0.4
SINGLE_ROW_CALLS = 20
JSON = {"Content-Type": "application/json"}
dumps = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


def dense(rows, rng, columns, classes=2):
    means = np.random.default_rng(0).normal(size=(classes, columns))
    y = rng.integers(classes, size=rows)
    spread = min(1, np.sqrt(3 * np.log2(classes) / columns))
    return (spread * means[y] + rng.normal(size=(rows, columns))).round(6), y


def words(rows, rng, vocabulary=10_000, length=30):
    """Zipf's law, with a class's own order among the words of every third place."""
    y = rng.integers(2, size=rows)
    ranks = (vocabulary ** rng.random((rows, length))).astype(int)
    ranks[:, ::3] = (ranks[:, ::3] + 50 * y[:, None]) % vocabulary
    return ranks, y


def counts(rows, rng, columns=10_000):
    ranks, y = words(rows, rng, columns)
    places = np.indices(ranks.shape, np.int32)[0].ravel(), ranks.ravel().astype(np.int32)
    return sparse.csr_array((np.full(ranks.size, 0.125), places), (rows, columns)), y


def text(rows, rng):
    ranks, y = words(rows, rng)
    return {"text": np.array([" ".join(f"w{rank}" for rank in row) for row in ranks.tolist()])}, y


def mixed(rows, rng):
    X, y = dense(rows, rng, 15)
    levels = np.array([f"level {letter}" for letter in "abcdefghijkl"])
    categories = levels[np.clip(2 * X[:, 10:] + 6, 0, 11).astype(int)]
    X[rng.random(X.shape) < 0.02] = np.nan
    columns = {f"number {i}": values.copy() for i, values in enumerate(X[:, :10].T)}
    return columns | {f"kind {i}": values for i, values in enumerate(categories.T)}, y


def numeric(columns, classes=2, **params):
    params = {"gamma": 0.5 / columns} | params
    return partial(dense, columns=columns, classes=classes), params


BY_INDEX = "sparse, by index to `/v1`"
# The generator, the SVM's parameters, and the rows of a large request.
MODELS = {
    "2 columns": (*numeric(2), 100_000),
    "20 columns": (*numeric(20), 20_000),
    "256 columns, 10 classes": (*numeric(256, 10), 2000),
    "5,000 columns": (*numeric(5000), 200),
    "20 columns, 100 classes": (*numeric(20, 100), 2000),
    "100 columns, linear": (*numeric(100, kernel="linear", C=0.01), 10_000),
    "sparse, 10,000 columns": (counts, {"gamma": 0.5}, 500),
    BY_INDEX: (counts, {"gamma": 0.5}, 500),
    "text": (text, {"gamma": 0.5}, 2000),
    "mixed types with gaps": (mixed, {"gamma": 0.03}, 10_000),
}


def trained(name, folder):
    """Our model. The peer's is fitted on the same rows when it starts."""
    from kernelshift.training import train

    generate, params, _ = MODELS[name]
    X, y = generate(500 if name == "5,000 columns" else TRAINING_ROWS, np.random.default_rng(1))
    serving_peers.describe_model(folder, X, y, params)
    scaling = "source" if name.startswith("mixed") else "none"
    return train("svm", params | {"scaling": scaling}, [as_table(X, labels=y)])


@contextmanager
def both_serving(names):
    """Our server, our models by name, and the peer's URL. Each model is served under its number."""
    with service() as server:
        (peer_folder := server.folder / "peer").mkdir()
        models = {name: trained(name, peer_folder / str(i)) for i, name in enumerate(names)}
        for number, model in enumerate(models.values()):
            register(server.http, str(number), model)
        with serving_peers.mlserver(peer_folder, serving_peers.svc_models(peer_folder)) as peer:
            wait_for_warm_up(server)
            yield server, models, peer


@contextmanager
def sender(url, path, body, headers=JSON):
    """A function that posts the body on one open connection. httpx would outweigh a small call."""

    def send(body=body):
        connection.request("POST", path, body, headers)
        reply = connection.getresponse()
        content = reply.read()
        assert reply.status == 200, content[:500]
        return content

    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        yield send


def timed(function, rows, server=None):
    """A call's milliseconds, memory and result. Calls for one row are timed in runs."""
    calls = SINGLE_ROW_CALLS if rows == 1 else 1
    run = measure(lambda: [function() for _ in range(calls)], server=server, budget=BUDGET_SECONDS)
    return 1000 * run.seconds / calls, run.mib, run.result[0]


def infer_request(X):
    """The Open Inference Protocol's JSON, asking for labels alone."""

    def tensor(name, values):
        head = {"name": name, "shape": values.shape}
        if values.dtype.kind == "f":
            return head | {"datatype": "FP64", "data": values.ravel()}
        is_text = {"parameters": {"content_type": "str"}}
        return head | is_text | {"datatype": "BYTES", "data": values.tolist()}

    request = {"outputs": [{"name": "predict"}]}
    if isinstance(X, dict):
        inputs = [tensor(name, values) for name, values in X.items()]
        return dumps(request | {"parameters": {"content_type": "pd"}, "inputs": inputs})
    return dumps(request | {"inputs": [tensor("x", X.toarray() if sparse.issparse(X) else X)]})


def by_index(X):
    spans = map(slice, X.indptr, X.indptr[1:])
    rows = [dict(zip(map(str, X.indices[at]), X.data[at].tolist(), strict=True)) for at in spans]
    return dumps({"rows": rows})


def labels_in(content):
    if not content.startswith(b"{"):
        return pa.csv.read_csv(io.BytesIO(content))["label"].to_numpy()
    return answers_in(orjson.loads(content))


def model_rows(wanted):
    """One request at a time on an open loopback connection. Both servers get the same bytes, in
    the Open Inference Protocol's JSON, and return labels. MLServer holds scikit-learn's `SVC` with
    the same parameters and training rows, behind a `ColumnTransformer` for text and mixed types;
    the labels agree. That protocol has no sparse form, so sparse rows travel dense, except where
    ours come "by index". "Library" is our model's whole answer in the caller's process. Growth is
    from a tenth of the rows.
    """
    if not (names := list(filter(wanted, MODELS))):
        return
    with both_serving(names) as (server, models, peer):
        for number, (name, model) in enumerate(models.items()):
            generate, _, many = MODELS[name]
            path, times = f"/v2/models/{number}/infer", {}
            for rows in (1, many // 10, many):
                X, _ = generate(rows, np.random.default_rng(2))
                body = infer_request(X)
                own = (f"/v1/models/{number}/predict", by_index(X)) if name == BY_INDEX else None
                with sender(server.url, *own or (path, body)) as send:
                    times[rows], mib, ours = timed(send, rows, server)
                if rows == many // 10:
                    continue
                with sender(peer, path, body) as send:
                    peer_ms, _, theirs = timed(send, rows)
                library_ms, _, answer = timed(partial(whole_answer, model, X), rows)
                for labels in (ours, theirs):
                    assert np.mean(labels_in(labels) == answer.labels) >= 0.97, name
                yield {
                    "Model": name,
                    "Rows": f"{rows:,}",
                    "Library ms": library_ms,
                    "HTTP ms": times[rows],
                    "MLServer ms": peer_ms,
                    "Ratio": peer_ms / times[rows],
                    "MiB": round(mib),
                    "Growth": "" if rows == 1 else times[rows] / times[many // 10],
                }


def whole_answer(model, X):
    return model.infer(model.encoder.encode(X))


def as_frame(X):
    return pa.table({f"x{i}": values for i, values in enumerate(X.T)})


def written(write, X):
    file = io.BytesIO()
    write(as_frame(X), file)
    return file.getvalue()


def write_arrow(table, file):
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


def binary_tensor(X):
    tensor = {"name": "x", "shape": X.shape, "datatype": "FP64"}
    inputs = [tensor | {"parameters": {"binary_data_size": X.nbytes}}]
    head = dumps({"inputs": inputs, "outputs": [{"name": "predict"}]})
    return head + X.tobytes(), {"Inference-Header-Content-Length": str(len(head))}


def bodies(client):
    """By name: the path, and a function from rows to the body and its headers."""
    native, infer, mlflow = "/v1/models/0/predict", "/v2/models/0/infer", "/mlflow/0/invocations"

    def json(wording, **headers):
        return lambda X: (dumps(wording(X)), JSON | headers)

    def file(write, kind, **headers):
        return lambda X: (written(write, X), {"Content-Type": kind} | headers)

    def stored(X):
        return {"dataset": client.upload(X).id}

    def split(X):
        return {"dataframe_split": {"columns": as_frame(X).column_names, "data": X}}

    def columns(X):
        return infer_request({f"x{i}": values.copy() for i, values in enumerate(X.T)}), JSON

    return {
        "`/v1` arrays": (native, json(lambda X: {"rows": X})),
        "`/v1` objects": (native, json(lambda X: {"rows": as_frame(X).to_pylist()})),
        "`/v1` CSV, reply in CSV": (native, file(pa.csv.write_csv, "text/csv", Accept="text/csv")),
        "`/v1` Parquet": (native, file(pa.parquet.write_table, "application/vnd.apache.parquet")),
        "`/v1` Arrow": (native, file(write_arrow, "application/vnd.apache.arrow.stream")),
        "`/v1` stored dataset": (native, json(stored)),
        "`/v1` stored dataset, reply in CSV": (native, json(stored, Accept="text/csv")),
        "`/v2` JSON matrix": (infer, lambda X: (infer_request(X), JSON)),
        "`/v2` JSON columns": (infer, columns),
        "`/v2` binary matrix": (infer, binary_tensor),
        "`/mlflow` dataframe_split": (mlflow, json(split)),
    }


def longest_wait(send, send_small):
    """The milliseconds of the slowest small request while `send` is answered."""
    longest = 0
    with ThreadPoolExecutor(1) as thread:
        large = thread.submit(send)
        while not large.done():
            start = time.perf_counter()
            send_small()
            longest = max(longest, time.perf_counter() - start)
            time.sleep(0.001)
    large.result()
    return 1000 * longest


def body_rows(wanted):
    """The model of 20 columns above, for 1 and 100,000 rows. The peer is MLServer with the same
    rows as a JSON matrix, its one form of body. It returns labels, as `/v2` and `/mlflow` do here;
    `/v1` also returns scores, probabilities and `unfamiliar`. A file or a dataset of one row loses
    to that JSON, as it must be found, and its layout read. "Stall" is the longest that a
    one-row request of another caller waits meanwhile. Growth is from 10,000 rows.
    """
    name, sizes = "20 columns", (1, 10_000, 100_000)
    data = {rows: MODELS[name][0](rows, np.random.default_rng(2))[0] for rows in sizes}
    small = "/v2/models/0/infer", infer_request(data[1])
    with both_serving([name]) as (server, models, peer), Client(server.url, "") as client:
        expected = {rows: models[name].predict(X) for rows, X in data.items()}

        def times(url, path, wording, server=None):
            ms = {}
            for rows in sizes:
                with sender(url, path, *wording(data[rows])) as send:
                    ms[rows], mib, reply = timed(send, rows, server)
                    assert np.mean(labels_in(reply) == expected[rows]) >= 0.998
                    if rows == sizes[-1]:
                        with sender(url, *small) as send_small:
                            stall = longest_wait(send, send_small)
            return ms, mib, stall

        def row(name, ms, mib, stall):
            return {
                "Body": name,
                "1 row, ms": ms[1],
                "Ratio": peer_ms[1] / ms[1],
                "100,000 rows, ms": ms[100_000],
                "Ratio there": peer_ms[100_000] / ms[100_000],
                "MiB": mib and round(mib),
                "Growth": ms[100_000] / ms[10_000],
                "Stall, ms": stall,
            }

        forms = bodies(client)
        peer_ms, _, stall = times(peer, *forms["`/v2` JSON matrix"])
        yield row("MLServer", peer_ms, "", stall)
        for name in filter(wanted, forms):
            yield row(name, *times(server.url, *forms[name], server))
        if wanted(name := "Python client, a numpy matrix"):
            ms = {}
            for rows, X in data.items():
                ms[rows], mib, reply = timed(partial(client.predict, "0", X), rows, server)
                assert np.mean(reply.labels == expected[rows]) >= 0.998
            yield row(name, ms, mib, "")


# By use: the model's labels, and the numbers of rows.
FEATURES = {
    "classes": ("predict", False, (1, 10_000, 100_000)),
    "values": ("predict", True, (1, 10_000, 100_000)),
    "explain": ("explain", False, (1, 10, 100)),
}


def feature_rows(wanted):
    """The model that `auto` trains on 5,000 generated records of 17 columns, with gaps: `predict`
    for classes and for values with intervals, and `explain`. The library gets a data frame, HTTP
    JSON records on an open connection, and the command a CSV file; its time includes its start.
    Growth is that of HTTP, from a tenth of the rows.
    """
    with service() as server:
        wait_for_warm_up(server)
        for name in filter(wanted, FEATURES):
            verb, as_values, sizes = FEATURES[name]
            model = serving.default_model(serving.generated_task(name, as_values=as_values))
            register(server.http, name, model)
            in_library, times = (
                model.explain if verb == "explain" else partial(whole_answer, model),
                {},
            )
            for rows in sizes:
                frame, _ = serving.orders(rows, seed=3)
                frame.to_csv(server.folder / "rows.csv", index=False)
                body = dumps({"rows": serving.records_of(frame)})
                with sender(server.url, f"/v1/models/{name}/{verb}", body) as send:
                    times[rows], mib, reply = timed(send, rows, server)
                library_ms, _, answer = timed(partial(in_library, frame), rows)
                field = "values" if as_values else "scores"
                assert np.allclose(orjson.loads(reply)[field], getattr(answer, field), atol=0.01)
                run = partial(command, server, verb, name, "rows.csv", "-o", "answers.csv")
                yield {
                    "Use": name,
                    "Rows": f"{rows:,}",
                    "Library ms": library_ms,
                    "HTTP ms": times[rows],
                    "Command ms": 1000 * measure(run, budget=BUDGET_SECONDS).seconds,
                    "MiB": round(mib),
                    "Growth": times[rows] / times[rows // 10] if rows // 10 in times else "",
                }


OBSERVED_ROWS = 1000


def observe_rows(wanted):
    """One row a call on an open connection, to a monitor with the default settings, beside a
    prediction of the watched model. Each is the mean over 1,000 rows, and the median of three runs.
    Every call to `observe` is committed to disk before its reply, so the last column shows what
    sending 100 rows a call saves.
    """
    with service() as server:
        wait_for_warm_up(server)
        task = serving.generated_task("records")
        cases = {
            "SVM, 64 numbers": lambda: (serving.svm(), serving.problem(OBSERVED_ROWS, 1)[0]),
            "`auto`, 17 mixed columns": lambda: (
                serving.default_model(task),
                serving.records_of(task.X_test[:OBSERVED_ROWS]),
            ),
        }
        for number, name in enumerate(filter(wanted, cases)):
            model, rows = cases[name]()
            # Predictions go to a copy, or they would reach the monitor too.
            for ref in (f"watched{number}", f"copy{number}"):
                register(server.http, ref, model)
            monitor = {"name": f"w{number}", "model": f"watched{number}"}
            server.http.post("/v1/monitors", json=monitor).raise_for_status()
            paths = f"/v1/monitors/w{number}/observe", f"/v1/models/copy{number}/predict"
            bodies = [dumps({"rows": [row]}) for row in rows]
            batches = [dumps({"rows": rows[part]}) for part in slices(len(rows), 100)]
            loads = (paths[0], bodies), (paths[1], bodies), (paths[0], batches)
            runs = [[mean_ms(server.url, *load) for load in loads] for _ in range(3)]
            observing, predicting, batched = np.median(runs, axis=0)
            assert server.http.get(f"/v1/monitors/w{number}").json()["seen"] == 6 * len(rows)
            yield {
                "Model": name,
                "`observe` ms": observing,
                "Prediction ms": predicting,
                "Ratio": observing / predicting,
                "In calls of 100, ms a row": batched / 100,
            }


def mean_ms(url, path, bodies):
    with sender(url, path, None) as send:
        start = time.perf_counter()
        for body in bodies:
            send(body)
        return 1000 * (time.perf_counter() - start) / len(bodies)


TABLES = serving.TABLES | {
    "serving_features": Table("Serving the default model, by library, HTTP and CLI", feature_rows),
    "serving_observe": Table("Observing one row at a time", observe_rows),
    "serving": Table("Serving, by model", model_rows),
    "serving_bodies": Table("Serving, by protocol and body", body_rows),
}
