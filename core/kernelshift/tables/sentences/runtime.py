"""Runs a sentence model through ONNX Runtime."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

import numpy as np

from kernelshift import progress
from kernelshift.errors import InvalidInput
from kernelshift.parallel import map_threads

GRAPH, TOKENIZER = "model.onnx", "tokenizer.json"
POOLING, LIMITS = "1_Pooling/config.json", "sentence_bert_config.json"
"""A model of sentence-transformers has these two files besides."""

MAX_TOKENS = 256
MAX_CHARACTERS = 16 * MAX_TOKENS
"""A text is cut here first, so that no time goes into tokens that would be dropped."""
BATCH_TOKENS = 512
STAGE = "embedding texts"


class NoSentenceModel(InvalidInput):
    """The sentence model cannot be had or run. The message names cause and remedy."""


def require_extra() -> None:
    if not all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
        raise NoSentenceModel(
            "Reading text by its meaning needs kernelshift's extra `text`. Install it: "
            "`pip install '.[text]'` in a clone."
        )


class Runtime:
    """A text's vector does not depend on the others: a batch has one length, and so no padding."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        require_extra()
        try:
            self._start(files)
        except Exception as error:  # Neither library has a family of errors.
            raise NoSentenceModel(
                f"The sentence model does not run: {str(error).rstrip('.')}. KERNELSHIFT_TEXT_MODEL"
                " must name a text encoder whose ONNX graph is in one file."
            ) from error

    def _start(self, files: Mapping[str, bytes]) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        pooling, limits = (json.loads(files.get(name, b"{}")) for name in (POOLING, LIMITS))
        self._takes_first_token = bool(pooling.get("pooling_mode_cls_token"))
        tokenizer = Tokenizer.from_str(files[TOKENIZER].decode())
        tokenizer.padding = None
        longest = min(limits.get("max_seq_length") or MAX_TOKENS, MAX_TOKENS)
        tokenizer.truncation = Truncation(longest)
        self._tokenizer = tokenizer.compile()

        options = onnxruntime.SessionOptions()
        # Whole batches run side by side on our threads, which is quicker than sharing each.
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session = onnxruntime.InferenceSession(
            files[GRAPH], options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

        # A dynamically quantised graph scales by the whole batch, so it gets one text at a time.
        probes = np.arange(16).reshape(8, 2).tolist()
        together, alone = self._run(probes), np.vstack([self._run([each]) for each in probes])
        self._batch_tokens = BATCH_TOKENS if np.allclose(together, alone, 0, 1e-6) else 1
        self.width: int = self._run([[0] * longest]).shape[1]  # The longest text must run too.

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A float32 row of length 1 for each text; zeros for one without tokens."""
        tokens, by_length = self._tokens(texts), defaultdict(list)
        for row in sorted(range(len(texts)), key=lambda row: texts[row]):
            if tokens[row]:
                by_length[len(tokens[row])].append(row)
        batches: list[list[int]] = []
        for length, rows in sorted(by_length.items(), reverse=True):
            size = max(self._batch_tokens // length, 1)
            batches += [rows[start : start + size] for start in range(0, len(rows), size)]
        work = np.cumsum([0, *(len(rows) * len(tokens[rows[0]]) for rows in batches)])
        vectors = np.zeros((len(texts), self.width), np.float32)

        def fill(number: int) -> None:
            progress.report(STAGE, work[number] / work[-1])
            vectors[batches[number]] = self._run([tokens[row] for row in batches[number]])

        map_threads(fill, range(len(batches)))
        return vectors

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        # JSON can carry half of a surrogate pair, which the tokenizer refuses.
        texts = [text[:MAX_CHARACTERS].encode(errors="ignore").decode() for text in texts]
        return [encoding.ids for encoding in self._tokenizer.encode_batch(texts)]

    def _run(self, tokens: Sequence[Sequence[int]]) -> np.ndarray:
        ids = np.array(tokens, np.int64)
        known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        feed = {name: known[name] for name in self._inputs if name in known}
        vectors = self._session.run([self._output], feed)[0].astype(np.float32, copy=False)
        if vectors.ndim == 3:
            vectors = vectors[:, 0] if self._takes_first_token else vectors.mean(axis=1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
