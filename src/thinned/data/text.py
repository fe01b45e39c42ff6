"""Free text as tf-idf weights."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from thinned.data.parsing import as_strings, sample

MAX_WORDS = 30_000
_BATCH = 10_000
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese have no spaces, so each character counts as a word
_WORD = re.compile(rf"[^\W{_UNSPACED}]{{2,}}|[{_UNSPACED}]")
_ASCII_WORD = re.compile(r"\w\w+", re.ASCII)  # the same on ASCII text, and quicker


def is_prose(values: pa.Array) -> bool:
    """Sentences, as opposed to names, which are short and capitalised."""
    texts = [found for text in sample(values).to_pylist()[:300] if (found := str(text)[:500].split())]
    unspaced = sum(len(re.findall(f"[{_UNSPACED}]", word)) for text in texts for word in text)
    length = (sum(map(len, texts)) + unspaced) / max(len(texts), 1)
    lower = sum(word.islower() for text in texts for word in text) / max(len(texts), 1)
    return length >= 6 or (length >= 2.5 and lower >= 0.4 * length)


def fit_vocabulary(values: pa.Array) -> tuple[tuple[str, ...], np.ndarray]:
    """The words found in most texts, and their smoothed inverse document frequencies."""
    counts: Counter[str] = Counter()
    for batch in _tokenize(values):
        for words in batch:
            counts.update(set(words))
    least = 2 if len(values) >= 100 else 1
    common = sorted((word for word in counts if counts[word] >= least), key=lambda word: (-counts[word], word))
    vocabulary = tuple(common[:MAX_WORDS])
    return vocabulary, 1 + np.log((1 + len(values)) / (1 + np.array([counts[word] for word in vocabulary], float)))


def tf_idf(values: pa.Array, positions: dict[str, int], idf: np.ndarray) -> sparse.csr_array:
    """(1 + log count) × idf, with each row scaled to length 1."""
    blocks = [_count(batch, positions) for batch in _tokenize(values)]
    weights = sparse.vstack(blocks, format="csr") if len(blocks) > 1 else blocks[0]
    weights.data = ((1 + np.log(weights.data)) * idf[weights.indices]).astype(np.float32)
    weights.data /= np.repeat(np.sqrt(weights.power(2).sum(axis=1)), np.diff(weights.indptr))
    return weights


def _count(texts: Sequence[list[str]], positions: dict[str, int]) -> sparse.csr_array:
    columns = np.array([positions.get(word, -1) for words in texts for word in words], np.int32)
    rows = np.repeat(np.arange(len(texts), dtype=np.int32), [len(words) for words in texts])
    known = columns >= 0
    ones = np.ones(known.sum(), np.float32)
    return sparse.csr_array((ones, (rows[known], columns[known])), shape=(len(texts), len(positions)))


def _tokenize(values: pa.Array) -> Iterator[list[list[str]]]:
    for start in range(0, len(values), _BATCH):
        yield [_words(text or "") for text in as_strings(values[start : start + _BATCH]).to_pylist()]


def _words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
