"""What reading a whole file gives."""

from typing import Any, NamedTuple


class Dataset(NamedTuple):
    """What `read_dataset` returns: a named tuple of a file's inputs and targets.

    Attributes
    ----------
    X : pandas.DataFrame, ndarray or scipy.sparse.csr_array of shape (n_rows, ...)
        The inputs. A folder of images too large for memory gives an object that decodes the rows it is indexed by.
    y : pandas.Series, pandas.DataFrame, ndarray or None
        The targets, of shape (n_rows,) or (n_rows, n_targets). None if there are none.
    target_names : tuple of str
        A name for each target.

    Examples
    --------
    >>> import numpy as np
    >>> from thinned.data import read_dataset
    >>> np.savez("points.npz", X=np.ones((5, 3)), y=np.arange(5))
    >>> dataset = read_dataset("points.npz", None)
    >>> dataset.X.shape, dataset.y.shape, dataset.target_names
    ((5, 3), (5,), ('y',))
    """

    X: Any  # the file's format decides the types of X and y
    y: Any
    target_names: tuple[str, ...]
