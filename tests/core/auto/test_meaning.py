# ruff: noqa: F811
import copy
import io
import shutil
import zipfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernelshift import AutoAdaptSVC, AutoAdaptSVR, DriftMonitor, InvalidInput, load, progress, save
from kernelshift.auto import meaning
from kernelshift.evaluate.recognition import row_keys, trained_on
from kernelshift.learners.mix import fit_mix
from kernelshift.tables import as_table
from kernelshift.tables.sentences.runtime import Runtime
from kernelshift.training import train
from tests.texts import default_model, reviews, tiny_model, token_vectors, write_model  # noqa: F401

X, y = reviews()
X_new, y_new = reviews(domain="target", seed=1)


def fitted(X=X, y=y, X_target=X_new, **params):
    return AutoAdaptSVC(**params).fit(X, y, X_target=X_target)


def file_of(model, **options):
    save(model, file := io.BytesIO(), **options)
    return file


def test_meaning_carries_over_to_other_words(tiny_model):
    model, by_words = fitted(), fitted(text="words")

    assert model.score(X_new, y_new) > 0.95
    assert by_words.score(X_new, y_new) < 0.7
    assert model.report_["text"]["model"] == model.model_.text_model["name"] == "tiny"
    assert model.report_["text"]["weights"] == {"review": 1.0}
    assert (by_words.report_["text"], by_words.model_.text_model) == ({"reading": "words"}, None)


def test_meaning_carries_numeric_labels_over_too(tiny_model):
    noise = np.random.default_rng(0).normal(0, 0.3, (2, len(y)))
    stars, new_stars = np.where([y == "yes", y_new == "yes"], 4.5, 1.5) + noise

    model = AutoAdaptSVR().fit(X, stars, X_target=X_new)

    assert model.score(X_new, new_stars) > 0.8
    assert AutoAdaptSVR(text="words").fit(X, stars, X_target=X_new).score(X_new, new_stars) < 0.3
    assert_array_equal(load(file_of(model), trusted=True).predict(X_new), model.predict(X_new))


def test_wide_vectors_do_not_crowd_a_category_out_of_the_mix(tiny_model):
    rng = np.random.default_rng(0)
    write_model(tiny_model, rng.normal(size=(len(token_vectors()), 1600)).astype(np.float32))
    table = X.assign(colour=rng.choice(["red", "green", "blue"], len(X)))
    data = fitted(table, table.colour == "red", None)._training.data

    mix = fit_mix(data, rng)

    assert_array_equal(mix.scores(data.X) > 0, data.y == 1)


def test_the_default_model_carries_sentiment_to_another_site(default_model, shared_data):
    source, target = (pd.read_csv(shared_data / f"sentences/{n}.csv") for n in ("imdb", "yelp"))

    model = fitted(source[["text"]], source.label, target[["text"]][::2])

    assert model.score(target[["text"]][1::2], target.label[1::2]) > 0.85


def test_a_model_that_does_not_know_the_language_counts_little(tiny_model):
    vectors = token_vectors(knows_synonyms=False)
    vectors[3:15] = 0  # The words that bear on the label.
    write_model(tiny_model, vectors)
    X, y = reviews(400)
    noisy = np.where(np.arange(400) % 10, y, np.roll(y, 1))

    report = fitted(X, noisy, None).report_

    assert report["text"]["weights"] == {"review": 0.25}
    assert "may not know the language" in " ".join(report["notes"])


def test_tables_with_two_texts_and_gaps_learn_from_target_labels_too(tiny_model):
    def table(X, seed):
        rng, other = np.random.default_rng(seed), reviews(seed=seed + 9)[0].review
        note = other.where(rng.random(len(X)) < 0.5, None)
        return pd.DataFrame({"note": note, "size": rng.normal(size=len(X)), "review": X.review})

    target, few = table(X_new, 1), np.where(np.arange(len(y_new)) < 20, y_new, None)
    model = AutoAdaptSVC().fit(table(X, 0), y, X_target=target, y_target=few)

    assert model.score(target, y_new) > 0.95
    encoder = model.model_.encoder
    features = encoder.transform(target)
    assert not features[np.flatnonzero(target.note.isna())][:, encoder.spans["note"]].nnz
    assert (encoder.without_meaning(features) != encoder.by_words.transform(target)).nnz == 0


def test_neither_the_order_of_rows_nor_their_company_changes_an_answer(tiny_model):
    order = np.random.default_rng(0).permutation(len(y))
    model, shuffled = fitted(), fitted(X.iloc[order], y[order], X_new[::-1])
    scores = model.decision_function(X_new)

    assert_array_equal(shuffled.decision_function(X_new), scores)
    alone = [model.model_.decision_function([[text]])[0] for text in X_new.review[:20]]
    assert_allclose(alone, scores[:20], atol=1e-4)


def test_a_job_embeds_each_text_once_and_reports_progress(tiny_model, monkeypatch):
    embedded, embed, stages = Counter(), Runtime.embed, []
    monkeypatch.setattr(Runtime, "embed", lambda s, each: embedded.update(each) or embed(s, each))
    source = as_table(pd.concat([X.assign(y=y)] * 2), label="y")

    with progress.listening(lambda *stage: stages.append(stage)):
        train("auto", {}, [source], as_table(pd.concat([X_new, X])))

    assert embedded == Counter({*X.review, *X_new.review})
    assert "embedding texts" in dict(stages)
    assert (np.diff([done for _, done in stages]) > -1e-9).all()


@pytest.mark.parametrize("cause", ["has no model.onnx", "does not run", "at most 399"])
def test_where_meaning_cannot_be_had_auto_says_so_and_meaning_fails(tiny_model, monkeypatch, cause):
    if cause == "at most 399":
        monkeypatch.setattr(meaning, "MAX_TEXTS", 399)
    elif cause == "does not run":
        (tiny_model / "model.onnx").write_text("damaged")
    else:
        (tiny_model / "model.onnx").unlink()

    model = fitted()

    assert any("words alone" in note and cause in note for note in model.report_["notes"])
    assert_array_equal(model.decision_function(X), fitted(text="words").decision_function(X))
    with pytest.raises(InvalidInput, match=f"{cause}.*set `text` to `words`"):
        fitted(text="meaning")


def test_a_file_carries_its_weights_and_takes_no_others(tiny_model):
    model = fitted()
    expected, whole = model.decision_function(X_new), file_of(model)
    assert_array_equal(copy.deepcopy(model).decision_function(X_new), expected)
    shutil.rmtree(tiny_model)
    other = write_model(tiny_model, token_vectors(seed=1))

    with pytest.raises(InvalidInput, match="trusted=True"):
        load(file_of(model))
    loaded = load(whole, trusted=True)

    assert_array_equal(loaded.decision_function(X_new), expected)
    assert loaded.encoder.meaning.weights is model.model_.encoder.meaning.weights
    swapped = file_of(model, with_weights=False)
    with zipfile.ZipFile(swapped, "a") as archive:
        for path in other.iterdir():
            archive.write(path, f"weights/{path.name}")
    for file in (swapped, file_of(model, with_weights=False)):
        with pytest.raises(InvalidInput, match="lacks the weights"):
            load(file)


def test_training_rows_are_recognised_where_vectors_round_otherwise(tiny_model, monkeypatch):
    model, embed = fitted().model_, Runtime.embed
    monkeypatch.setattr(Runtime, "embed", lambda s, each: embed(s, each) + np.float32(1e-7))
    table = as_table(pd.concat([X, X_new]))

    keys = row_keys(model.encoder, table, model.encoder.transform(table))

    assert trained_on(model, keys)[0].tolist() == [True] * len(X) + [False] * len(X_new)


def test_a_monitor_sees_what_it_would_without_meaning(tiny_model):
    model = fitted(X_target=None).model_
    stream = pd.concat([reviews(seed=3)[0], X_new])

    raw = DriftMonitor(model).observe(stream)
    served = DriftMonitor(model).observe_encoded(model.encoder.encode(stream))
    by_words = DriftMonitor(fitted(X_target=None, text="words").model_).observe(stream)

    assert_array_equal(raw.mmd2, served.mmd2)
    assert_allclose(raw.mmd2, by_words.mmd2, atol=1e-5)
    assert raw.alarm.row > 200
    assert [column.name for column in raw.alarm.columns] == ["review"]
