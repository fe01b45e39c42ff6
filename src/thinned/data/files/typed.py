"""Formats that name their columns and store their types: Parquet, Arrow, JSON and ARFF."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from thinned.data.files.sheet import BATCH_ROWS, Request, Sheet
from thinned.data.files.source import Source
from thinned.data.names import find_columns, listed
from thinned.data.table import as_rows, is_text, to_arrow

_TIME_UNIT = "us"  # Spark's timestamps, read as nanoseconds, would wrap around beyond the year 2262


def open_parquet(source: Source, _: Request) -> Sheet:
    from pyarrow import parquet

    file = parquet.ParquetFile(
        source.open(), pre_buffer=False, buffer_size=2**20, coerce_int96_timestamp_unit=_TIME_UNIT
    )
    return _sheet(file.schema_arrow, file.iter_batches(BATCH_ROWS))


def open_parquet_parts(folder: Path, parts: list[Path]) -> Sheet:
    """Subfolders named like year=2024 give a column."""
    from pyarrow import dataset

    stored = dataset.ParquetFileFormat(coerce_int96_timestamp_unit=_TIME_UNIT)
    layout = {"format": stored, "partitioning": "hive", "partition_base_dir": str(folder)}
    first = dataset.dataset(list(map(str, parts)), **layout)
    # Arrow would go by the first part alone, and drop the columns that only later ones have.
    schemas = [first.schema, *(part.physical_schema for part in first.get_fragments())]
    whole = dataset.dataset(first.files, pa.unify_schemas(schemas, promote_options="permissive"), **layout)
    return _sheet(whole.schema, whole.to_batches(batch_size=BATCH_ROWS, use_threads=False))


def open_arrow(source: Source, _: Request) -> Sheet:
    is_stream = source.open().read(4) == b"\xff" * 4
    table = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(source.open()).read_all()
    return _sheet(table.schema, table.to_batches(BATCH_ROWS))


def open_json(source: Source, request: Request) -> Sheet:
    text = source.open().read().decode(request.options.encoding or "utf-8-sig")
    decoder = json.JSONDecoder()
    values, at = [], 0
    try:
        while start := re.compile(r"\S").search(text, at):  # one value, or one for each line
            value, at = decoder.raw_decode(text, start.start())
            values.append(value)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"not valid JSON: {error}") from None
    if not values:
        raise ValueError("the file is empty")
    frame = _json_frame(values[0] if len(values) == 1 else values)
    return _frame_sheet(frame)._replace(has_header=not isinstance(frame.columns, pd.RangeIndex))


def _json_frame(content: object) -> pd.DataFrame:
    """From a list of rows, perhaps under a key, or from the other layouts that pandas writes."""
    if isinstance(content, dict):
        lists = [each for each in content.values() if isinstance(each, list) and each and isinstance(each[0], dict)]
        if "columns" in content and "data" in content:
            return pd.DataFrame(content["data"], columns=content["columns"])
        if len(lists) == 1:
            content = lists[0]
        elif content and all(isinstance(value, list | dict) for value in content.values()):
            if len({len(value) for value in content.values() if isinstance(value, list)}) > 1:
                keys = listed(list(content), 5)
                raise ValueError(f"this JSON holds no single table: its lists ({keys}) differ in length")
            is_by_row = all(key.isdecimal() for key in content)
            return pd.DataFrame(list(content.values()) if is_by_row else content)
        else:
            content = [content]
    if isinstance(content, list) and all(isinstance(row, dict) for row in content):
        return pd.json_normalize(content)
    if isinstance(content, list) and all(isinstance(row, list) for row in content):
        return pd.DataFrame(content)
    raise ValueError("this JSON holds no table: it needs a list of objects, or an object on each line")


def open_arff(source: Source, request: Request) -> Sheet:
    from scipy.io import arff

    try:
        rows, meta = arff.loadarff(source.open_text(request.options.encoding or "utf-8-sig"))
    except Exception as error:  # SciPy's parser raises all sorts
        raise ValueError(f"this ARFF file can't be read ({error}): save the table as CSV") from None
    frame = pd.DataFrame(rows)
    for name, kind in zip(meta.names(), meta.types(), strict=True):
        if kind == "nominal":
            labels = frame[name].str.decode("ascii")
            frame[name] = labels.mask(labels == "?").astype("category")
    return _frame_sheet(frame)


def _frame_sheet(frame: pd.DataFrame) -> Sheet:
    names = [f"column{name + 1}" if isinstance(name, int) else str(name) for name in frame.columns]
    table = pa.table([to_arrow(column) for _, column in frame.items()], names=names)
    texts = [j for j in range(len(names)) if is_text(table.column(j))]
    with_point = {j for j in texts if float in map(type, frame.iloc[:, j].dropna())}
    return _sheet(table.schema, table.to_batches(BATCH_ROWS))._replace(with_point=with_point)


def _sheet(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Sheet:
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    find_columns(names, names)  # refuses repeated names
    return Sheet(names, (as_rows(batch.select(names)) for batch in batches if len(batch)))
