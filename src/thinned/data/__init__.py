"""File readers and the fitted table encoder."""

from thinned.data.encoder import Encoder
from thinned.data.fitting import fit_encoder
from thinned.data.options import ReadOptions
from thinned.data.parsing import DataWarning
from thinned.data.reading import Dataset, read_dataset, stream_rows
from thinned.data.table import KINDS
from thinned.data.writing import write_csv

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
