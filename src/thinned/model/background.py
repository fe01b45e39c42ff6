"""Made-up rows that stand in for the training data in explanations, so that a model holds none of its real rows.

Each column has its usual values, and rises and falls with the others as usual. Beyond that, the rows are random.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from thinned._support.csr import checked_csr
from thinned._support.files import under
from thinned._support.types import Arrays, Matrix
from thinned.data import Encoder
from thinned.model.inputs import InputEncoder, feature_columns

_MOST_REFERENCES, _FEWEST_REFERENCES, _MOST_SAMPLES = 32, 4, 256
_REFERENCE_CELLS, _POOL_CELLS = 2**11, 2**15  # in rows × columns of X
_SMALLEST_POOL, _LARGEST_POOL = 32, 2048
_SMALLEST_PART = 32  # rows, so that a draw is near none of them
_MOST_SPARSE_COLUMNS = 2048  # more are treated like the words of a text


class MadeUpRows(NamedTuple):
    """Encoded."""

    references: sparse.csr_array  # that a row is compared with; their texts are empty
    samples: sparse.csr_array  # whose explanations tell which columns matter; their texts are random words


class Background:
    """The rows are made when they are first needed, since that takes as long as a tiny fit."""

    def __init__(self, source: MadeUpRows | Callable[[], MadeUpRows]) -> None:
        self._source = source

    def __reduce__(self) -> tuple[object, ...]:
        """Without the real rows that it is made from."""
        return Background, (self.rows,)

    @property
    def rows(self) -> MadeUpRows:
        self._source = rows = self._source() if callable(self._source) else self._source
        return rows

    @classmethod
    def of(cls, X: Matrix, encoder: InputEncoder) -> Background | None:
        """None for images, sequences and ids, which have no columns to explain by."""
        if len(getattr(encoder, "shape", ())) > 1 or getattr(encoder, "id_type", None):
            return None
        is_bag_of_words = sparse.issparse(X) and encoder.n_features > _MOST_SPARSE_COLUMNS
        size = (
            _LARGEST_POOL
            if is_bag_of_words
            else np.clip(_POOL_CELLS // encoder.n_features, _SMALLEST_POOL, _LARGEST_POOL)
        )
        pool = X[np.sort(np.random.default_rng(0).choice(X.shape[0], min(X.shape[0], size), replace=False))]
        return cls(partial(_from_pool, pool, encoder, is_bag_of_words))

    def arrays(self) -> Arrays:
        keys = "data", "indices", "indptr"
        return {f"{name}.{key}": getattr(rows, key) for name, rows in self.rows._asdict().items() for key in keys}

    @classmethod
    def from_arrays(cls, arrays: Arrays, width: int) -> Background:
        def rows(stored: Arrays) -> sparse.csr_array:
            if len(stored["indptr"]) < 2 or not np.isfinite(stored["data"]).all():
                raise ValueError("the rows for explanations are invalid")
            parts = stored["data"].astype(np.float32), stored["indices"], stored["indptr"]
            return checked_csr(sparse.csr_array(parts, (len(stored["indptr"]) - 1, width)))

        return cls(MadeUpRows(*(rows(under(name, arrays)) for name in MadeUpRows._fields)))


def _from_pool(pool: Matrix, encoder: InputEncoder, is_bag_of_words: bool) -> MadeUpRows:
    random, columns = np.random.default_rng(0), feature_columns(encoder)
    is_word = np.isin(columns, list(encoder.idf) if isinstance(encoder, Encoder) else []) | is_bag_of_words
    plain = pool[:, : np.count_nonzero(~is_word)]  # words come last
    plain = plain if isinstance(plain, np.ndarray) else plain.toarray()
    n_references = int(np.clip(_REFERENCE_CELLS // encoder.n_features, _FEWEST_REFERENCES, _MOST_REFERENCES))
    counts = min(_MOST_REFERENCES if is_bag_of_words else n_references, len(plain)), min(_MOST_SAMPLES, len(plain))
    references, samples = _made_up(plain, columns[~is_word], counts, random)
    if is_word.any():
        words = _random_words(sparse.csr_array(pool)[:, plain.shape[1] :], counts[1], random)
        samples = sparse.hstack([samples, words], format="csr")
        references.resize(counts[0], pool.shape[1])
    return MadeUpRows(references, samples)


def _made_up(
    pool: np.ndarray, columns: np.ndarray, counts: tuple[int, ...], random: np.random.Generator
) -> list[sparse.csr_array]:
    """That many rows for each count, by the method of Iman and Conover.

    A column gets evenly spaced quantiles of its values, in the order of draws that are spread like the pool's ranks.
    """
    if not pool.size:
        return [sparse.csr_array((count, 0), dtype=np.float32) for count in counts]
    _, starts, owners = np.unique(np.cumsum(np.diff(columns, prepend=-1) != 0), return_index=True, return_inverse=True)
    places = np.arange(len(owners)) - starts[owners] + 1  # as weights, they order both hats and one-hot features
    keys = np.add.reduceat(pool * places.astype(np.float32), starts, axis=1)
    ranked = np.argsort(keys + 1e-5 * random.random(keys.shape), axis=0)  # ties in row order would look correlated
    ranks = (np.argsort(ranked, axis=0) + 0.5) / len(pool) - 0.5
    made = []
    for count in counts:
        quantiles = ranked[((np.arange(count) + 0.5) * len(pool) / count).astype(np.int64)]
        rows = np.take_along_axis(quantiles, _correlated(ranks, count, random).argsort(axis=0).argsort(axis=0), axis=0)
        made.append(sparse.csr_array(np.take_along_axis(pool, rows[:, owners], axis=0)))
    return made


def _correlated(ranks: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draws from a mixture of normals. Its parts come from halving the rows, each time along their widest column."""
    parts = ranks[None]
    while 2 * len(parts) <= count and parts.shape[1] >= 2 * _SMALLEST_PART:
        widest = parts[np.arange(len(parts)), :, parts.var(axis=1).argmax(axis=1)]
        order = np.argsort(widest, axis=1)[:, : parts.shape[1] // 2 * 2]
        parts = parts[np.arange(len(parts))[:, None], order].reshape(2 * len(parts), -1, ranks.shape[1])
    centres = parts.mean(axis=1, keepdims=True)
    weights = random.standard_normal((len(parts), -(-count // len(parts)), parts.shape[1])) / np.sqrt(parts.shape[1])
    return (centres + weights @ (parts - centres)).transpose(1, 0, 2).reshape(-1, ranks.shape[1])[:count]


def _random_words(pool: sparse.csr_array, count: int, random: np.random.Generator) -> sparse.csr_array:
    """Texts in which each word is as common as in the pool, and has its mean weight."""
    n_uses = np.bincount(pool.indices, minlength=pool.shape[1])
    means = np.bincount(pool.indices, pool.data, pool.shape[1]) / np.maximum(n_uses, 1)
    words = random.choice(np.sort(pool.indices), pool.nnz * count // pool.shape[0], replace=False)
    places = random.integers(count, size=len(words)), words
    return sparse.csr_array((means[words].astype(np.float32), places), (count, pool.shape[1]))
