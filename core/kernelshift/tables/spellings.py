"""Which spellings of a category or a label mean the same thing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from kernelshift.tables.cells import as_text, duration_seconds, key

# How programs write a boolean, and how spreadsheets do in their users' languages.
_TRUE_AND_FALSE = (
    "1/0 true/false t/f yes/no y/n on/off wahr/falsch ja/nein j/nee vrai/faux oui/non vero/falso "
    "verdadero/falso verdadeiro/falso sí/no sì/no si/no sim/não waar/onwaar sant/falskt sand/falsk "
    "sann/usann tosi/epätosi prawda/fałsz pravda/nepravda igaz/hamis истина/ложь да/нет"
)
TRUTH = {
    word: side == 0 for pair in _TRUE_AND_FALSE.split() for side, word in enumerate(pair.split("/"))
}
_NUMERAL = re.compile(r"[+-]?[0-9]{1,40}([.,][0-9]{1,40})?(e[+-]?[0-9]{1,2})?")
_RARE_SHARE = 0.02
"""A spelling that is rarer than this among those of its word is a slip."""
_EVEN_SHARE = 0.25
_LONGEST_SYMBOL = 4
_FEWEST_LETTERS = 6
"""So many letters of an alphabet in both cases are no accident of typing."""


def cased(text: str) -> str:
    """The text's `key`, but with the letters' case."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    return text.removesuffix(".") or text


def group_spellings(counts: Mapping[str, int]) -> list[list[str]]:
    """The spellings of each distinct value, commonest first, given how many rows have each."""
    by_key: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    ranked = sorted(counts, key=lambda text: (-counts[text], text))
    for text in ranked:
        by_key[key(text)][cased(text)].append(text)
    # T and Y alone could be two codes, and "on" beside "yes" another state.
    truths = by_key.keys() & TRUTH
    is_boolean = _is_boolean(by_key) and truths.isdisjoint({"on", "off"})
    is_boolean &= any(word[1:] or word.isdigit() for word in truths)
    varied = sum(len(forms) > 1 for forms in by_key.values())

    groups: dict[Any, list[str]] = defaultdict(list)
    for word, forms in by_key.items():
        rows = {form: sum(counts[text] for text in texts) for form, texts in forms.items()}
        apart = len(forms) > 1 and _case_matters(word, rows, varied, len(by_key))
        is_truth = is_boolean and word in TRUTH
        for form, texts in forms.items():
            groups[TRUTH[word] if is_truth else form if apart else word] += texts
    return [sorted(texts, key=lambda text: (-counts[text], text)) for texts in groups.values()]


def _case_matters(word: str, rows: Mapping[str, int], varied: int, words: int) -> bool:
    """Whether the forms of one word are different symbols, as mW and MW or AA and Aa are.

    `varied` of the column's `words` come in several forms.
    """
    letters = [character for character in word if character.isalpha()]
    if not letters or _NUMERAL.fullmatch(word):
        return False
    if len(letters) == 1:
        return varied >= _FEWEST_LETTERS or (words == 1 and word not in TRUTH)
    common = sum(count >= _RARE_SHARE * sum(rows.values()) for count in rows.values())
    if word in TRUTH or word == "ok" or common < 2:
        return False
    if len(set(letters)) == 1 or letters[::2] == letters[1::2]:  # A rating or a genotype.
        return True
    is_typed = all(form in (form.lower(), form.upper(), form.title()) for form in rows)
    if not is_typed:
        return len(letters) <= _LONGEST_SYMBOL
    # Co and CO are two things, and so are Mb and MB. Careless typing also gives lower case.
    is_even = min(rows.values()) >= _EVEN_SHARE * sum(rows.values())
    return len(letters) == 2 and is_even and word not in rows


def _is_boolean(words: Iterable[str]) -> bool:
    """Whether they are true and false, with at most one word such as "unknown" beside both."""
    words = [word for word in words if word]
    others = [word for word in words if word not in TRUTH]
    if not others:
        return words not in (["0"], ["1"])
    return len(others) == 1 < len(others[0]) and {True, False} <= set(map(TRUTH.get, words))


class Vocabulary:
    """Known values, each to be found by any spelling that can only mean it."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._texts = [as_text(value) for value in values]
        self._exact = {text: position for position, text in enumerate(self._texts)}

    def find(self, value: Any) -> list[int]:
        """The positions of the values that this may stand for: none, one, or several if unclear."""
        text = as_text(value)
        if (position := self._exact.get(text)) is not None:
            return [position]
        word = key(text)
        if found := self._by_key.get(word):
            if len(found) > 1:
                return [i for i in found if cased(self._texts[i]) == cased(text)] or found
            return found
        if word in TRUTH and self._by_truth:
            return self._by_truth.get(TRUTH[word], [])
        if _NUMERAL.fullmatch(word):
            return self._through_number_type(word)
        found = self._by_letters.get(_bare(word), [])
        return found if len(found) == 1 else []

    def _through_number_type(self, word: str) -> list[int]:
        """The code 007 comes out of a number column as 7, whichever side it happened to."""
        if found := self._by_number_forms.get(word.replace(",", ".")):
            return found
        return self._by_key.get(_plain_numeral(word), [])

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, text in enumerate(self._texts):
            positions[key(text)].append(position)
        return dict(positions)

    @cached_property
    def _by_letters(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = defaultdict(list)
        for word, found in self._by_key.items():
            if sum(map(str.isalpha, word)) > _LONGEST_SYMBOL:
                positions[_bare(word)] += found
        return dict(positions)

    @cached_property
    def _by_truth(self) -> dict[bool, list[int]]:
        positions: dict[bool, list[int]] = defaultdict(list)
        for word in sorted(self._by_key.keys() & TRUTH) if _is_boolean(self._by_key) else ():
            positions[TRUTH[word]] += self._by_key[word]
        return dict(positions)

    @cached_property
    def _by_number_forms(self) -> dict[str, list[int]]:
        """An index by what integers, doubles and floats make of each value that is a number."""
        positions: dict[str, list[int]] = defaultdict(list)
        for word, found in self._by_key.items():
            if _NUMERAL.fullmatch(word):
                number = float(word.replace(",", "."))
                forms = {_plain_numeral(word), key(number)}
                if not number.is_integer():  # A rounded whole number could be another code.
                    forms.add(key(float(np.float32(number))))
                for form in forms:
                    positions[form] += found
            elif (seconds := duration_seconds(word)) is not None:
                positions[key(seconds)] += found
        return dict(positions)


def _bare(word: str) -> str:
    """The word without accents, and without spaces, hyphens and underscores between letters."""
    word = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))
    return re.sub(r"(?<=[^\W\d_])[ _-]+(?=[^\W\d_])", "", word)


def _plain_numeral(word: str) -> str:
    number = Decimal(word.replace(",", "."))
    return str(int(number)) if number == int(number) else key(float(number))


_label_key = lru_cache(maxsize=4096)(key)  # Each label is compared with many.


def is_typo(text: str, intended: str, *, short: bool = False) -> bool:
    """Whether one slip of the finger, inside a word, leads from one to the other.

    Real classes that are spelled alike differ at an end or in a digit: atypical, type II, classB.
    So do short words, which count only with `short`, and then not in capitals.
    """
    a, b = _label_key(text), _label_key(intended)
    if a == b or abs(len(a) - len(b)) > 1 or a[:1] != b[:1]:
        return False
    same = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
    at = min(len(a), len(b)) if same is None else same
    longer = max(a, b, key=len)
    word = re.split(r"[\W\d_]", longer[:at])[-1] + re.split(r"[\W\d_]", longer[at:])[0]
    if not (a[at : at + 1] + b[at : at + 1]).replace(" ", "").isalpha():
        return False
    short = short and len(word) > 2 and text.islower()
    if len(a) != len(b):
        is_doubled = longer[at] == longer[at - 1] and len(set(word)) > 2
        fits = longer[:at] + longer[at + 1 :] == min(a, b, key=len)
        return fits and (len(word) > _LONGEST_SYMBOL or is_doubled or short)
    if a[at : at + 2] == b[at : at + 2][::-1] and a[at + 2 :] == b[at + 2 :]:
        return len(word) > 2 and not text.isupper()
    is_inside = len(word) > _LONGEST_SYMBOL and a[at + 1 :][:1].isalpha()
    return a[at + 1 :] == b[at + 1 :] and (is_inside or short)
