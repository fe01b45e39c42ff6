"""File readers and the fitted table encoder, which give a value the same meaning in a file and in a frame."""

from thinned.data.cells.problems import DataWarning
from thinned.data.columns.encoder import Encoder
from thinned.data.columns.fitting import fit_encoder
from thinned.data.files.dataset import Dataset
from thinned.data.files.options import ReadOptions
from thinned.data.files.reading import read_dataset, stream_rows
from thinned.data.files.writing import write_csv
from thinned.data.names import KINDS

__all__ = [
    "KINDS",
    "DataWarning",
    "Dataset",
    "Encoder",
    "ReadOptions",
    "fit_encoder",
    "read_dataset",
    "stream_rows",
    "write_csv",
]
