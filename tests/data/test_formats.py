"""Where a format allows more, or its library does otherwise, than one would expect."""

from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from PIL import ExifTags, Image
from pyarrow import parquet
from scipy.io import savemat

from thinned.data import DataWarning, ReadOptions, fit_encoder, read_dataset
from thinned.data.files import delimited

pytestmark = pytest.mark.usefixtures("in_tmp")


def write(name, rows):
    if name.endswith(".csv"):
        pd.DataFrame(rows, dtype=object).to_csv(name, header=False, index=False)
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(name)
    return name


HEADER, ROWS = ["mass", "size", "city", "y"], [[1.5, 2, "Oslo", "a"], [2.5, 3, "Lima", "b"], [4, 2, "Oslo", "a"]]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("units", [["kg", "m2", "name", "class"], ["[1/s]", "-", None, None]])
def test_a_row_of_units_is_left_out(name, units):
    clean = read_dataset(write(name, [HEADER, *ROWS]), "y")
    with pytest.warns(DataWarning, match="taken for units"):
        data = read_dataset(write(name, [HEADER, units, *ROWS]), "y")
    assert data.X.equals(clean.X) and data.y.equals(clean.y)


@pytest.mark.parametrize(
    "row", [["light", None, "Rome", "c"], ["light", "big", "Oslo", "a"], ["n/a", "?", None, None], ["x", 1, "y", "z"]]
)
def test_an_odd_first_row_of_data_stays(row):
    assert len(read_dataset(write("t.csv", [HEADER, row, *ROWS]), "y").X) == 4


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_serial_numbers_are_dates_where_the_column_is_known_to_hold_dates(name):
    days = [datetime(2024, 1, 13), datetime(2024, 2, 1, 18)]
    mixed = read_dataset(write(name, [["day"], ["2024-01-13"], [45323.75]]), None).X
    assert mixed["day"].tolist() == days
    write(name, [["day"], [45304], [45323.75]])
    assert read_dataset(name, None, like=fit_encoder(mixed)).X["day"].tolist() == days
    assert read_dataset(name, None, options=ReadOptions(column_types={"day": "date"})).X["day"].tolist() == days


def test_numbers_that_may_be_serial_dates_are_pointed_out():
    write("t.csv", [["Order date", "salary", "day"], [45304, 45304, 1], [45323, 45323, 2]])
    with pytest.warns(DataWarning, match="'Order date' .* serial dates; say --column") as caught:
        assert read_dataset("t.csv", None).X["Order date"].tolist() == [45304, 45323]
    assert len(caught) == 1
    read_dataset("t.csv", None, options=ReadOptions(column_types={"order_date": "number"}))


def test_a_quote_that_never_closes_swallows_no_rows(in_tmp):
    (in_tmp / "t.csv").write_text('x,y\n1,a\n2,"b\n3,c\n4,d\n')
    assert read_dataset("t.csv", "y").y.tolist() == ["a", '"b', "c", "d"]
    (in_tmp / "t.csv").write_text('x,y\n1,a\n2,"b\n3,c"\n')
    assert read_dataset("t.csv", "y").y.tolist() == ["a", "b\n3,c"]
    (in_tmp / "t.csv").write_text('x,y\n1,a\n3,c\n2,"a text that\nwas cut sh')
    with pytest.raises(ValueError, match="a quote on line 4 never closes"):
        read_dataset("t.csv", "y")


def test_lines_within_quotes_count_alike_above_and_below_the_header():
    rows = [["Two\nlines", None], ["net\nmass", "y"], [1, "a\nb"], [2, "c"]]
    with pytest.warns(DataWarning, match="line 1 is left out, taken for a title"):
        data = read_dataset(write("t.csv", rows), "y")
    assert (data.X.to_dict("list"), data.y.tolist()) == ({"net\nmass": [1, 2]}, ["a\nb", "c"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_head_of_a_file_may_end_within_a_character(in_tmp, monkeypatch, encoding):
    (in_tmp / "t.csv").write_bytes(("\ufeffx,y\n" + "1,é😀\n" * 40).encode(encoding))
    for size in range(200, 212, 2):
        monkeypatch.setattr(delimited, "HEAD_BYTES", size)
        assert read_dataset("t.csv", "y").y.tolist() == ["é😀"] * 40


def test_a_codec_that_is_not_for_text_is_refused():
    with pytest.raises(ValueError, match="unknown encoding 'hex'"):
        ReadOptions(encoding="hex")


def test_no_column_is_lost_to_a_repeated_name():
    assert read_dataset(write("t.csv", [["a", "a", "a (2)"], [1, 2, 3]]), None).X.iloc[0].tolist() == [1, 2, 3]
    parquet.write_table(pa.table([[1], [2]], names=["a", "a"]), "t.parquet")
    with pytest.raises(ValueError, match="more than one column is named 'a'"):
        read_dataset("t.parquet", None)


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_workbooks_numbers_owe_nothing_to_the_decimal_mark_of_its_texts(decimal):
    write("t.xlsx", [["stored", "typed"], [1.234, "1,5"], ["n/a", "2,5"], [2.125, 3]])
    X = read_dataset("t.xlsx", None, options=ReadOptions(decimal=decimal)).X
    np.testing.assert_array_equal(X, [[1.234, 1.5], [np.nan, 2.5], [2.125, 3]])


def test_a_workbook_is_known_by_its_content():
    assert read_dataset(write("t.xls", [HEADER, *ROWS]), "y").X["mass"].tolist() == [1.5, 2.5, 4]


def test_parquet_keeps_far_timestamps_and_may_hold_raw_bytes():
    days = [datetime(9999, 12, 31), datetime(2020, 1, 1)]
    table = pa.table({"until": days, "hash": [b"\xff\xfe", b"a"], "code": [b"a", b"b"]})
    parquet.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True)
    X = read_dataset("t.parquet", None).X
    assert X["until"].tolist() == days
    with pytest.warns(DataWarning, match="column 'hash' is left out"):
        assert [kind for _, kind, _ in fit_encoder(X).describe()] == ["date", "ignore", "category"]


@pytest.mark.parametrize("first", ["1 qid:3 1:2 # a note", "1e-3 1:2", "1", "# a note\r\n1 \r"])
def test_svmlight_is_known_by_any_first_line(in_tmp, first):
    (in_tmp / "t.txt").write_text(f"{first}\n0 2:7\n")
    assert read_dataset("t.txt", None).X.toarray()[1].tolist() == [0, 0, 7]


def test_an_npy_file_is_refused_with_the_remedy():
    np.save("t.npy", np.eye(3))
    with pytest.raises(ValueError, match="savez"):
        read_dataset("t.npy", None)


@pytest.mark.parametrize(("stored", "read"), [([1, 10], [1, 0]), ([1, 11], [1, 11]), ([0, 10], [0, 10])])
def test_only_svhns_label_10_means_0(stored, read):
    savemat("t.mat", {"X": np.zeros((4, 4, 3, 2), np.uint8), "y": stored})
    assert read_dataset("t.mat", None).y.tolist() == read


@pytest.mark.parametrize(
    ("name", "grey"),
    [("t.png", np.uint16(2**15)), ("t.tif", np.uint16(2**15)), ("t.pgm", np.int32(2**15)), ("t.tif", np.float32(128))],
)
def test_mid_grey_is_mid_grey_at_any_depth(name, grey):
    Image.fromarray(np.full((4, 4), grey)).save(name)
    assert np.unique(read_dataset(name, None).X).tolist() == [128]


@pytest.mark.parametrize("grey", [np.float32(0.5), np.float32(1000), np.int32(128), np.int32(2**30), np.int32(-5)])
def test_pixels_that_would_turn_black_or_clip_are_refused(grey):
    Image.fromarray(np.full((4, 4), grey)).save("t.tif")
    with pytest.raises(ValueError, match=r"t\.tif: .*no known scale"):
        read_dataset("t.tif", None)


@pytest.mark.parametrize("name", ["t.png", "t.tif"])
def test_a_photo_is_turned_upright(name):
    upright, exif = np.arange(16, dtype=np.uint8).reshape(4, 4), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(upright)).save(name, exif=exif)
    np.testing.assert_array_equal(read_dataset(name, None).X[0, 0], upright)


def test_labels_too_long_for_a_float_stay_distinct():
    labels = [str(2**60 + i) for i in range(3)]
    path = write("t.csv", [["x", "y"], *enumerate(labels)])
    assert read_dataset(path, "y").y.tolist() == labels
    assert read_dataset(path, "y", options=ReadOptions(column_types={"y": "number"})).y.tolist() == [2.0**60] * 3


def test_a_time_without_a_zone_does_not_borrow_one():
    times = ["2024-01-13T10:00:00+02:00", "2024-01-13T10:00:00", "2024-01-13 10:00-0130", "2024-01-14"]
    found = read_dataset(write("t.csv", [["at", "y"], *zip(times, "abab", strict=True)]), "y").X["at"]
    assert found.dt.strftime("%d %H:%M").tolist() == ["13 08:00", "13 10:00", "13 11:30", "14 00:00"]
