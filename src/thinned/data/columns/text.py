"""Free text as tf-idf weights."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from thinned._support.csr import stacked
from thinned.data.cells.strings import as_strings, sample, share_of_gaps
from thinned.data.columns import drift
from thinned.data.columns.base import Column, are_distinct_texts
from thinned.data.columns.words import SPLITTERS, UNSPACED, split_words

MAX_WORDS = 30_000
_BATCH = 10_000
_SHORT, _MOST_FOR_PIECES = 25, 200_000  # words in a text, on average; texts


@dataclass(frozen=True)
class Text(Column):
    kind = "text"
    levels: tuple[str, ...]  # the vocabulary
    gaps: float = 1.0  # the share of training rows without a text; 1 if that is not known
    splitter: str = "words"

    @classmethod
    def fit(cls, values: pa.Array, splitter: str) -> tuple[Text, np.ndarray]:
        """With the words found in most texts; and their smoothed inverse document frequencies."""
        counts: Counter[str] = Counter()
        for batch in _tokenize(values, splitter):
            for words in batch:
                counts.update(set(words))
        least = 2 if len(values) >= 100 else 1
        common = sorted((word for word in counts if counts[word] >= least), key=lambda word: (-counts[word], word))
        vocabulary = tuple(common[:MAX_WORDS])
        idf = 1 + np.log((1 + len(values)) / (1 + np.array([counts[word] for word in vocabulary], float)))
        return cls(vocabulary, share_of_gaps(values), splitter), idf

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {word: k for k, word in enumerate(self.levels)}

    def tf_idf(self, values: pa.Array, name: str, idf: np.ndarray) -> sparse.csr_array:
        """(1 + log count) × idf, with each row scaled to length 1."""
        drift.check_gaps(name, share_of_gaps(values) * len(values), len(values), self.gaps)
        parts = (_weighted(self._count(batch), idf) for batch in _tokenize(values, self.splitter))
        return next(parts) if len(values) <= _BATCH else stacked(parts, (len(values), len(self.levels)))

    def describe(self) -> str:
        return (
            f"tf-idf, {len(self.levels)} {'words, pairs and parts of words' if self.splitter == 'pieces' else 'words'}"
        )

    def is_valid(self) -> bool:
        return are_distinct_texts(self.levels) and 0 <= self.gaps <= 1 and self.splitter in SPLITTERS

    def _count(self, texts: Sequence[list[str]]) -> sparse.csr_array:
        positions = self._positions
        columns = np.array([positions.get(word, -1) for words in texts for word in words], np.int32)
        rows = np.repeat(np.arange(len(texts), dtype=np.int32), [len(words) for words in texts])
        known = columns >= 0
        ones = np.ones(known.sum(), np.float32)
        return sparse.csr_array((ones, (rows[known], columns[known])), shape=(len(texts), len(positions)))


def _weighted(counts: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    counts.data = ((1 + np.log(counts.data)) * idf[counts.indices]).astype(np.float32)
    counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1)), np.diff(counts.indptr))
    return counts


def are_short(values: pa.Array) -> bool:
    """Whether these are titles, names or queries, and few enough that their words alone say too little."""
    lengths = [len(split_words(text[:1000])) for text in sample(values).to_pylist()[:300]]
    return len(values) <= _MOST_FOR_PIECES and sum(lengths) <= _SHORT * len(lengths)


def is_prose(some: Sequence[str]) -> bool:
    """Varied sentences, as opposed to names, which are short and capitalised."""
    if len(set(some)) <= min(50, len(some) / 2):
        return False
    texts = [found for text in some[:300] if (found := text[:500].split())]
    unspaced = sum(len(re.findall(f"[{UNSPACED}]", word)) for text in texts for word in text)
    length = (sum(map(len, texts)) + unspaced) / max(len(texts), 1)
    lower = sum(word.islower() for text in texts for word in text) / max(len(texts), 1)
    return length >= 6 or (length >= 2.5 and lower >= 0.4 * length)


def share_words(some: Sequence[str]) -> bool:
    """Whether different values have words in common, as titles and names do and serial numbers don't."""
    texts = [{word for word in split_words(text[:500]) if not re.search(r"\d", word)} for text in set(some)]
    counts = Counter(word for words in texts for word in words)
    telling = {word for word, count in counts.items() if 2 <= count <= 0.95 * len(texts)}
    return sum(not telling.isdisjoint(words) for words in texts) > 0.2 * len(texts)


def _tokenize(values: pa.Array, splitter: str) -> Iterator[list[list[str]]]:
    split = SPLITTERS[splitter]
    for start in range(0, len(values), _BATCH):
        yield [split(text or "") for text in as_strings(values[start : start + _BATCH]).to_pylist()]
