import gzip
import hashlib
import io

import httpx
import pandas as pd
import pytest

from tests.server import backends
from tests.server.process import wait_until

CSV = b"id,length,colour,y\na1,1.5,red,007\na2,2.5,blue,8\na3,,red,\n"
ROWS = [
    {"id": "a1", "length": 1.5, "colour": "red", "y": "007"},
    {"id": "a2", "length": 2.5, "colour": "blue", "y": "8"},
    {"id": "a3", "length": None, "colour": "red", "y": None},
]


def upload(client, content=CSV, **query):
    return client.post("/v1/datasets", params=query, content=content)


def rows_of(client, dataset):
    return client.get(f"/v1/datasets/{dataset['id']}/rows").json()["rows"]


def stored_files(client):
    storage = client.app.services.storage
    return [*backends.stored_files(storage), *storage.scratch_root.iterdir()]


def test_an_upload_is_described_listed_and_kept_over_a_restart(client, make_client):
    reply = upload(client, name="plant", label=" Y")

    assert reply.status_code == 201
    dataset = reply.json()
    assert dataset["columns"] == [
        {"name": "id", "kind": "id"},
        {"name": "length", "kind": "number"},
        {"name": "colour", "kind": "category"},
    ]
    assert (dataset["name"], dataset["rows"], dataset["label"]) == ("plant", 3, "y")
    assert dataset["classes"] == ["007", "8"]
    assert dataset["sha256"] == hashlib.sha256(CSV).hexdigest()
    restarted = make_client()
    assert restarted.get("/v1/datasets").json() == {"items": [dataset], "next": None}
    assert rows_of(restarted, dataset) == ROWS


def test_the_format_follows_the_file_name_the_name_the_content_type_or_the_option(client):
    parquet = pd.DataFrame(ROWS).to_parquet()
    requests = [
        {"files": {"file": ("Plant.PARQUET", io.BytesIO(parquet))}, "params": {"name": "a.csv"}},
        {"content": parquet, "params": {"name": "plant.parquet"}},
        {"content": parquet, "headers": {"content-type": "application/vnd.apache.parquet"}},
        {"content": parquet, "params": {"name": "a.csv", "format": "parquet"}},
        {"content": gzip.compress(CSV, mtime=0), "params": {"name": "plant.csv.gz"}},
    ]
    for request in requests:
        assert rows_of(client, client.post("/v1/datasets", **request).json()) == ROWS


def test_a_multipart_header_past_the_parser_s_limit_is_refused(client):
    reply = client.post("/v1/datasets", files={"file": ("a" * 10_000, CSV)})

    assert reply.status_code == 422
    assert "header size" in reply.json()["detail"]


def test_options_override_what_is_inferred(client):
    content = "zip;day;größe\n10115;01/02/2024;-999\n20095;03/02/2024;1,500\n".encode("cp1252")
    options = {"date_format": "%d/%m/%Y", "missing": "-999", "decimal": ",", "encoding": "cp1252"}

    dataset = upload(client, content, kinds="ZIP:category", **options).json()

    assert rows_of(client, dataset) == [
        {"zip": "10115", "day": "2024-02-01", "größe": None},
        {"zip": "20095", "day": "2024-02-03", "größe": 1.5},
    ]


@pytest.mark.parametrize(
    ("content", "query", "cause"),
    [
        (b"", {}, "empty"),
        (b"a,b\n", {}, "no rows"),
        (b"a,b\n1,2\n3\n", {}, "Line 3 has 1 fields"),
        (CSV, {"label": "class"}, "'class' is not among"),
        (CSV, {"lable": "y"}, "lable"),
        (CSV, {"kinds": "length:real"}, "column:kind"),
        (CSV, {"kinds": "width:number"}, "'width'"),
        (CSV, {"format": "parquet"}, "as Parquet"),
        (CSV, {"format": "xlsx"}, "xlsx"),
        (CSV, {"encoding": "zip"}, "`encoding`"),
        pytest.param(b"a,b\n" + b"1,2\n" * 300_000 + b"1,inf\n", {}, "line 300002", id="late"),
    ],
)
def test_a_bad_upload_names_its_cause_and_leaves_nothing(client, content, query, cause):
    reply = upload(client, content, **query)

    assert reply.status_code == 422
    assert cause in reply.json()["detail"]
    assert client.get("/v1/datasets").json()["items"] == []
    assert stored_files(client) == []


def test_a_multipart_body_must_be_whole_and_hold_only_the_file(client):
    with_field = client.post("/v1/datasets", files={"file": CSV}, data={"label": "y"})
    cut_short = client.post(
        "/v1/datasets",
        content=b'--x\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + CSV,
        headers={"content-type": "multipart/form-data; boundary=x"},
    )

    assert "go in the query" in with_field.json()["detail"]
    assert "cut short" in cut_short.json()["detail"]
    assert stored_files(client) == []


@pytest.mark.parametrize(
    ("limit", "content", "query"),
    [
        ({"max_rows": 2}, CSV, {}),
        ({"max_columns": 3}, CSV, {}),
        ({"max_classes": 1}, CSV, {"label": "y"}),
        ({"max_sparse_columns": 100}, b"1 100:1\n", {"format": "svmlight"}),
        ({"max_upload_bytes": 1000}, gzip.compress(b"a,b\n" + b"1,2\n" * 1000, mtime=0), {}),
    ],
    ids=["rows", "columns", "classes", "sparse columns", "bytes"],
)
def test_input_past_a_limit_is_refused(make_client, limit, content, query):
    client = make_client(**limit)

    reply = upload(client, content, **query)

    assert reply.status_code == 413
    assert f"limit of {next(iter(limit.values())):,} " in reply.json()["detail"]
    assert stored_files(client) == []


def test_a_column_becomes_the_label_as_if_it_had_been_named_at_upload(client):
    plain = upload(client).json()

    chosen = client.post(f"/v1/datasets/{plain['id']}/labels?label=y").json()

    named = upload(client, label="y").json()
    assert all(chosen[field] == named[field] for field in ("columns", "label", "classes"))
    assert rows_of(client, chosen) == ROWS
    assert client.get(f"/v1/datasets/{plain['id']}").json() == plain


def test_late_labels_are_joined_by_identifier_into_a_new_dataset(client):
    first = upload(client, b"id,x,y\n1,0.5,Yes\n2,0.6,\n3,0.7,maybe\n4,0.8,\n", label="y").json()

    joined = client.post(
        f"/v1/datasets/{first['id']}/labels", content=b"Y,ID\nno,3.0\n yes,2\nno,99\n"
    ).json()

    assert (joined["matched"], joined["unmatched"], joined["classes"]) == (2, 1, ["Yes", "no"])
    assert [row["y"] for row in rows_of(client, joined)] == ["Yes", "Yes", "no", None]
    assert [row["y"] for row in rows_of(client, first)] == ["Yes", None, "maybe", None]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (b"id,y\nb1,8\n", "No value of 'id'"),
        (b"id,y\na1,8\na1,9\n", "differing labels: 'a1'"),
        (b"key,y\na1,8\n", "lacks the columns 'id'"),
        (b"", "Send a file"),
    ],
)
def test_late_labels_that_cannot_be_joined_are_refused(client, labels, cause):
    dataset = upload(client, label="y").json()

    reply = client.post(f"/v1/datasets/{dataset['id']}/labels", content=labels)

    assert reply.status_code == 422
    assert cause in reply.json()["detail"]
    assert len(client.get("/v1/datasets").json()["items"]) == 1


def test_deleting_removes_the_row_and_the_file(client):
    path = f"/v1/datasets/{upload(client).json()['id']}"

    assert client.delete(path).json()["versions"] == []

    assert client.get(path).status_code == client.delete(path).status_code == 404
    assert stored_files(client) == []


def test_a_file_that_arrives_slowly_is_stored_whole_or_not_at_all(server, base_settings):
    content = b"a,b\n" + b"0.12345,0.54321\n" * 700_000
    scratch = base_settings["data_dir"] / "scratch"

    def pieces(*, hang_up):
        yield content[:10_000_004]  # Whole rows, which would pass for a file.
        wait_until(lambda: list(scratch.glob("*/table.parquet")))
        if hang_up:
            raise ConnectionAbortedError
        yield content[10_000_004:]

    with pytest.raises((ConnectionAbortedError, httpx.TransportError)):
        server.http.post("/v1/datasets", content=pieces(hang_up=True))
    wait_until(lambda: not list(scratch.iterdir()))
    dataset = server.http.post("/v1/datasets", content=pieces(hang_up=False)).json()

    assert (dataset["rows"], dataset["sha256"]) == (700_000, hashlib.sha256(content).hexdigest())
    assert server.http.get("/v1/datasets").json()["items"] == [dataset]
