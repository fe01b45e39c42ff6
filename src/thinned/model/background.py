"""Made-up rows that stand in for the training data in explanations, so that a model holds none of its real rows.

Each column has its usual values, but the columns are shuffled apart.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from thinned._support.csr import checked_csr
from thinned._support.files import prefixed, under
from thinned._support.types import Arrays, Matrix
from thinned.data import Encoder
from thinned.model.inputs import InputEncoder, feature_columns

_MOST_REFERENCES, _FEWEST_REFERENCES, _MOST_SAMPLES = 32, 4, 256
_REFERENCE_CELLS, _POOL_CELLS = 2**11, 2**15  # in rows × columns of X
_SMALLEST_POOL, _LARGEST_POOL = 32, 2048
_MOST_SPARSE_COLUMNS = 2048  # more are treated like the words of a text


class Background(NamedTuple):
    """Encoded rows."""

    references: sparse.csr_array  # that a row is compared with; their texts are empty
    samples: sparse.csr_array  # whose explanations tell which columns matter; their texts are random words

    @classmethod
    def of(cls, X: Matrix, encoder: InputEncoder) -> "Background | None":
        """None for images, sequences and ids, which have no columns to explain by."""
        if len(X.shape) > 2 or getattr(encoder, "id_type", None):
            return None
        random, columns = np.random.default_rng(0), feature_columns(encoder)
        is_word = np.isin(columns, list(encoder.idf) if isinstance(encoder, Encoder) else [])
        is_word |= sparse.issparse(X) and encoder.n_features > _MOST_SPARSE_COLUMNS
        n_plain = int(np.count_nonzero(np.diff(columns[~is_word], prepend=-1))) or 1
        pool_size = min(X.shape[0], int(np.clip(_POOL_CELLS // n_plain, _SMALLEST_POOL, _LARGEST_POOL)))
        pool = X[np.sort(random.choice(X.shape[0], pool_size, replace=False))]
        plain = pool[:, : np.count_nonzero(~is_word)]  # words come last
        plain = plain if isinstance(plain, np.ndarray) else plain.toarray()

        n_references = int(np.clip(_REFERENCE_CELLS // n_plain, _FEWEST_REFERENCES, _MOST_REFERENCES))
        counts = min(n_references, pool_size), min(_MOST_SAMPLES, pool_size)
        references, samples = _shuffled_apart(plain, columns[~is_word], counts, random)
        if is_word.any():
            words = _random_words(sparse.csr_array(pool)[:, plain.shape[1] :], counts[1], random)
            samples = sparse.hstack([samples, words], format="csr")
            references.resize(counts[0], X.shape[1])
        return cls(references, samples)

    def arrays(self) -> Arrays:
        parts = (
            prefixed(name, {key: getattr(rows, key) for key in ("data", "indices", "indptr")})
            for name, rows in self._asdict().items()
        )
        return {key: array for part in parts for key, array in part.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, width: int) -> "Background":
        def rows(stored: Arrays) -> sparse.csr_array:
            if len(stored["indptr"]) < 2 or not np.isfinite(stored["data"]).all():
                raise ValueError("the rows for explanations are invalid")
            parts = stored["data"].astype(np.float32), stored["indices"], stored["indptr"]
            return checked_csr(sparse.csr_array(parts, (len(stored["indptr"]) - 1, width)))

        return cls(*(rows(under(name, arrays)) for name in cls._fields))


def _shuffled_apart(
    pool: np.ndarray, columns: np.ndarray, counts: tuple[int, ...], random: np.random.Generator
) -> list[sparse.csr_array]:
    """That many rows for each count. A column gets evenly spaced quantiles of its values, in an order of its own."""
    if not pool.size:
        return [sparse.csr_array((count, 0), dtype=np.float32) for count in counts]
    _, starts, owners = np.unique(np.cumsum(np.diff(columns, prepend=-1) != 0), return_index=True, return_inverse=True)
    places = np.arange(len(owners)) - starts[owners] + 1  # as weights, they order both hats and one-hot features
    ranked = np.argsort(np.add.reduceat(pool * places.astype(np.float32), starts, axis=1), axis=0)
    made = []
    for count in counts:
        rows = random.permuted(ranked[((np.arange(count) + 0.5) * len(pool) / count).astype(np.int64)], axis=0)
        made.append(sparse.csr_array(np.take_along_axis(pool, rows[:, owners], axis=0)))
    return made


def _random_words(pool: sparse.csr_array, count: int, random: np.random.Generator) -> sparse.csr_array:
    """Texts in which each word is as common as in the pool, and has its mean weight."""
    n_uses = np.bincount(pool.indices, minlength=pool.shape[1])
    means = np.bincount(pool.indices, pool.data, pool.shape[1]) / np.maximum(n_uses, 1)
    words = random.choice(np.sort(pool.indices), pool.nnz * count // pool.shape[0], replace=False)
    places = random.integers(count, size=len(words)), words
    return sparse.csr_array((means[words].astype(np.float32), places), (count, pool.shape[1]))
