import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import TypeAdapter
from scipy import sparse
from sklearn.datasets import make_blobs

from kernelshift import MMDSVC, InvalidInput, load, save
from kernelshift.fingerprint import fingerprints
from kernelshift.model import Model

X, Y = make_blobs(260, 4, centers=13, random_state=0)


def saved(model):
    file = io.BytesIO()
    save(model, file)
    return file.getvalue()


@pytest.fixture(scope="module")
def members():
    content = saved(MMDSVC().fit(sparse.csr_array(X), Y, X_target=X + 1))
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return io.BytesIO(file.getvalue())


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplace"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("labels", [Y, np.where(Y % 2, "007", "-1")], ids=["many", "two"])
def test_a_loaded_model_answers_exactly_as_the_estimator(tmp_path, kernel, form, labels):
    model = MMDSVC(kernel=kernel, scaling="per_domain").fit(form(X), labels, X_target=form(X + 1))
    save(model, tmp_path / "model.ksm")
    loaded = load(tmp_path / "model.ksm")
    for method in ("predict", "decision_function", "predict_proba"):
        assert_array_equal(getattr(loaded, method)(form(X)), getattr(model, method)(form(X)))
    assert loaded.classes == tuple(model.classes_)
    assert saved(loaded) == (tmp_path / "model.ksm").read_bytes()


def test_fingerprints_tell_apart_rows_that_differ_in_signs_alone():
    rows = 1.0 - 2 * (np.arange(2**17)[:, None] >> np.arange(17) & 1)
    assert len(np.unique(fingerprints(rows))) == len(rows)
    rows = np.maximum(rows[:99], -0.0)
    assert_array_equal(fingerprints(sparse.csr_array(rows, dtype=np.float32)), fingerprints(rows))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([{"code": 1}], object)), "only plain numbers"),
        (npy(np.array([np.nan])), "NaN"),
        (npy(np.zeros(2)).replace(b"(2,), }           ", b"(999999999999,), }"), "smaller"),
    ],
)
def test_an_unsafe_array_is_refused(members, content, message):
    with pytest.raises(InvalidInput, match=message):
        load(zipped(members | {"0.npy": content}))


def test_any_array_of_the_wrong_shape_is_refused(members):
    for name in members.keys() - {"manifest.json"}:
        with pytest.raises(InvalidInput, match="not a usable model file"):
            load(zipped(members | {name: npy(np.ones((3, 2, 2)))}))


def test_a_newer_format_and_an_oversized_file_are_refused(members):
    manifest = json.dumps(json.loads(members["manifest.json"]) | {"format": 99})
    with pytest.raises(InvalidInput, match="format 99"):
        load(zipped(members | {"manifest.json": manifest}))
    with pytest.raises(InvalidInput, match="over 1,000,000 bytes"):
        load(zipped(members | {"x.npy": npy(np.zeros(10**6))}), max_bytes=10**6)


@given(st.floats(0, 0.999))
def test_a_truncated_file_is_refused(members, share):
    content = zipped(members).getvalue()
    with pytest.raises(InvalidInput):
        load(io.BytesIO(content[: int(share * len(content))]))


def test_a_threshold_is_in_the_head_and_leaves_the_scorer_alone():
    plain, moved = (load(io.BytesIO(saved(MMDSVC(threshold=t).fit(X, Y % 2)))) for t in (None, 0.2))
    assert_array_equal(moved.scorer.bias, plain.scorer.bias)
    assert moved.head.cut < 0
    assert_allclose(moved.decision_function(X), plain.decision_function(X) - moved.head.cut)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path, model = tmp_path / "model.ksm", MMDSVC().fit(X, Y)
    path.write_bytes(b"earlier")
    monkeypatch.setattr(np, "save", lambda *args, **kwargs: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        save(model, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


def test_every_sequence_in_a_manifest_stops_at_its_first_fault():
    """If this fails for a new field, make it a `Many`."""

    def sequences(schema):
        if isinstance(schema, dict) and "variadic_item_index" in schema:
            yield schema
        if isinstance(schema, dict | list | tuple):
            for part in schema.values() if isinstance(schema, dict) else schema:
                yield from sequences(part)

    found = list(sequences(TypeAdapter(Model).core_schema))
    assert len(found) > 15
    assert [schema for schema in found if not schema.get("fail_fast")] == []
