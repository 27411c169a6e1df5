import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernelshift.tables.sentences import finding, runtime
from kernelshift.tables.sentences.finding import find
from kernelshift.tables.sentences.runtime import MAX_TOKENS, NoSentenceModel
from tests.texts import WORDS, default_model, reviews, token_vectors, write_model  # noqa: F401


def weights_in(folder):
    return find(str(folder)).weights


def unit_mean(words):
    mean = token_vectors()[[WORDS.index(word) for word in words]].mean(axis=0)
    return mean / np.linalg.norm(mean)


def test_a_vector_is_the_unit_mean_of_the_first_tokens(tmp_path):
    long = ["good"] * (MAX_TOKENS - 1) + ["bad"] * 100_000
    texts = ["the meal was good", "", "so qwerty", " ".join(long), "so \ud83d"]

    vectors = weights_in(write_model(tmp_path)).embed(texts)

    tokens = [texts[0].split(), ["so", "[UNK]"], long[: MAX_TOKENS - 1], ["so"]]
    expected = [unit_mean(["[CLS]", *words]) for words in tokens]
    assert_allclose(vectors[[0, 2, 3, 4]], expected, atol=1e-5)
    assert not vectors[1].any()


def test_a_models_own_pooling_and_length_are_followed(tmp_path):
    short, first = write_model(tmp_path / "short"), write_model(tmp_path / "first")
    (short / "sentence_bert_config.json").write_text('{"max_seq_length": 3}')
    (first / "1_Pooling").mkdir()
    (first / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))

    for folder, words in ((short, ["[CLS]", "the", "meal"]), (first, ["[CLS]"])):
        vector = weights_in(folder).embed(["the meal was good"])[0]
        assert_allclose(vector, unit_mean(words), atol=1e-6)


def test_a_graph_that_mixes_its_rows_gets_one_text_at_a_time(tmp_path):
    weights, texts = weights_in(write_model(tmp_path, mixes_rows=True)), reviews(40)[0].review

    assert_array_equal(weights.embed(texts), [weights.embed([text])[0] for text in texts])


def test_the_default_model_matches_sentence_transformers_in_any_company(default_model):  # noqa: F811
    texts = ["This is an example sentence", "Ja", "lang " * 999, *reviews(60)[0].review]

    vectors = default_model.weights.embed(texts)

    # sentence-transformers 6.3.0 gives these for the first text.
    assert_allclose(vectors[0, :4], [0.067657, 0.063496, 0.048713, 0.079305], atol=1e-5)
    assert_allclose(vectors, [default_model.weights.embed([text])[0] for text in texts], atol=1e-6)


def test_equal_files_are_held_once_and_others_have_another_hash(tmp_path):
    first, again = (weights_in(write_model(tmp_path / name)) for name in "ab")
    other = weights_in(write_model(tmp_path / "c", token_vectors(seed=1)))

    assert first is again
    assert other.sha256 != first.sha256


def test_a_folder_that_cannot_be_used_is_named_with_the_cause(tmp_path):
    with pytest.raises(NoSentenceModel, match=r"absent has no model\.onnx and no tokenizer\.json"):
        find(str(tmp_path / "absent"))
    (write_model(tmp_path) / "model.onnx").write_text("not a graph")
    with pytest.raises(NoSentenceModel, match="does not run"):
        weights_in(tmp_path).embed(["good"])


def test_the_default_is_refused_unless_it_has_its_known_hash(tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "held", lambda sha256: None)
    monkeypatch.setattr(finding, "_from_hub", lambda name: weights_in(write_model(tmp_path)))

    with pytest.raises(NoSentenceModel, match="known hash"):
        find(None)


def test_without_the_extra_the_remedy_is_named(monkeypatch):
    monkeypatch.setattr(runtime, "find_spec", lambda name: None)

    with pytest.raises(NoSentenceModel, match=r"\.\[text\]"):
        find(None)


def test_a_silent_hub_is_given_up_on(tmp_path):
    code = "from kernelshift.tables.sentences import finding as f; f.HUB_SECONDS = 0.2; f.find('')"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        environment = {name: value for name, value in os.environ.items() if "HF_" not in name}
        environment["HF_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        environment |= {"HF_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)

    assert b"could not be fetched from the Hugging Face hub (ReadTimeout)" in run.stderr
