import gzip
import io
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from thinned.data import DataWarning, ReadOptions, fit_encoder, read_dataset, stream_rows, write_csv
from thinned.data.files import delimited

PLAIN = "price,city,day,y\n1234.5,Zürich,2024-01-13,a\n-2,None,2024-02-01,b\n,NA,,a\n"
GERMAN = "price;city;day;y\n1.234,5;Zürich;13.01.2024;a\n-2;None;01.02.2024;b\n;NA;;a\n"


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def assert_is_the_table(data):
    assert_array_equal(data.X["price"], [1234.5, -2, np.nan])
    assert data.X["city"].tolist() == ["Zürich", "None", "NA"]
    assert_array_equal(data.X["day"], np.array(["2024-01-13", "2024-02-01", "NaT"], "datetime64[us]"))
    assert data.y.tolist() == ["a", "b", "a"] and data.target_names == ("y",)


SPELLINGS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "german": GERMAN,
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "gzip": gzip.compress(PLAIN.encode()),
    "title": "Sales, by city\n\nExported:,today,,\n" + PLAIN,
    "empty rows": PLAIN.replace("a\n", "a\n\n,,,\n  \n"),
    "accountant": PLAIN.replace("1234.5", '"$1,234.50"').replace("-2,", "(2),").replace("\n,", "\nn/a,"),
    "american": PLAIN.replace("2024-01-13", "1/13/24").replace("2024-02-01", "2/1/24"),
    "month names": PLAIN.replace("2024-01-13", '"Jan 13, 2024"').replace("2024-02-01", "1-Feb-24"),
    "zones": PLAIN.replace("01-13", "01-13T05:30+05:30").replace("02-01", "02-01T00:00:00Z"),
}


@pytest.mark.filterwarnings("ignore:lines .* are left out")
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(save, spelling):
    assert_is_the_table(read_dataset(save(SPELLINGS[spelling]), " Y"))


def test_parquet_and_workbooks_give_the_same_table(save, tmp_path):
    X, y, _ = read_dataset(save(PLAIN), "y")
    X.assign(y=y).set_axis([5, 3, 9]).to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About", index=False)
        X.assign(y=y).to_excel(book, sheet_name="Data", index=False, startrow=2)
    for name in ("t.parquet", "t.xlsx"):
        assert_is_the_table(read_dataset(tmp_path / name, "y"))
    with pytest.raises(ValueError, match="--sheet"):
        read_dataset(tmp_path / "t.xlsx", None)
    assert read_dataset(tmp_path / "t.xlsx", None, options=ReadOptions(sheet="about")).X.shape == (1, 1)


@pytest.mark.parametrize(
    ("content", "option", "answer", "value"),
    [
        ("x;y\n1.234;a\n", "--decimal", ReadOptions(decimal=","), 1234),
        ("x,y\n01/02/2024,a\n", "--day-first", ReadOptions(day_first=False), pd.Timestamp("2024-01-02")),
    ],
)
def test_an_ambiguous_value_names_the_option_that_settles_it(save, content, option, answer, value):
    with pytest.raises(ValueError, match=f"table.csv: .* in column 'x', row 1, .*{option}"):
        read_dataset(save(content), "y")
    assert read_dataset(save(content), "y", options=answer).X["x"][0] == value


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_lone_symbol_is_decoded_as_written(save, encoding):
    assert read_dataset(save("x,y\n1,£\n".encode(encoding)), "y").y[0] == "£"


def test_labels_stay_what_they_are(save):
    y = read_dataset(save("x,a,b,c,d\n1,01,None,1,true\n2,1,NA,2.0,false\n3,,b,-1,true\n"), list("abcd")).y
    expected = {"a": ["01", "1", None], "b": ["None", "NA", "b"], "c": [1, 2, -1], "d": ["true", "false", "true"]}
    assert y.to_dict("list") == expected and y["c"].dtype == np.int64


def test_slips_and_totals_are_reported(save):
    rows = "x,y\n" + "".join(f"{k}.5,yes\n" for k in range(20))
    with pytest.warns(DataWarning, match="'oops' in column 'x', row 21"):
        assert np.isnan(read_dataset(save(rows + "oops,no\n"), "y").X["x"][20])
    with pytest.warns(DataWarning, match="'YES': 'yes'"):
        assert set(read_dataset(save(rows + "1,YES\n"), "y").y) == {"yes"}
    with pytest.warns(DataWarning, match="totals"):
        assert len(read_dataset(save(rows + "Total,\n"), "y").X) == 20


def test_a_later_file_is_read_with_what_the_fit_learnt(save):
    X = read_dataset(save("code;day;x;y\n01;13/01/2024;1,5;a\nb;02/03/2024;2;b\n1;04/03/2024;3;b\n"), "y").X
    encoder = fit_encoder(X.iloc[[2, 0, 1]])
    later = read_dataset(save("X;extra;day;code\n1,234;?;01/02/2024;1\n"), None, like=encoder).X
    assert later.to_dict("list") == {"code": ["1"], "day": [pd.Timestamp("2024-02-01")], "X": [1.234]}
    only_gaps = read_dataset(save("code,day,x\n,,2.5\n"), None, like=encoder).X
    assert encoder.transform(only_gaps).shape == (1, encoder.width)
    with pytest.raises(ValueError, match="no date with the day first"):
        read_dataset(save("code,day,x\nb,01/13/2024,2\n"), None, like=encoder)


def test_kinds_given_to_the_reader_reach_the_encoder(save):
    options = ReadOptions(column_types={"ZIP": "category", "y": "category"})
    data = read_dataset(save("zip,y\n1,1\n2,2\n3,1\n"), "y", options=options)
    assert fit_encoder(data.X).describe()[0][1] == "category" and data.y.tolist() == ["1", "2", "1"]


def test_files_without_a_header_or_a_separator(save):
    assert read_dataset(save("5.1,3,0\n4.9,2,1\n"), "column3").X.to_numpy().tolist() == [[5.1, 3], [4.9, 2]]
    assert read_dataset(save('text\n"one, two"\nthree; four\n'), None).X["text"].tolist() == ["one, two", "three; four"]


def test_rows_stream_in_order_with_their_ids(save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    path = save("id,x\n" + "".join(f"{k:04},{k % 7}\n" for k in range(200)))
    chunks = list(stream_rows(path, like=fit_encoder(pd.DataFrame({"x": [1, 2]})), keep=["ID"]))
    X, kept = (pd.concat(frames) for frames in zip(*chunks, strict=True))
    assert len(chunks) > 3 and X["x"].tolist() == [k % 7 for k in range(200)]
    assert kept["id"].tolist() == [f"{k:04}" for k in range(200)]


def test_a_column_may_change_its_look_far_down_the_file(save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    X = read_dataset(save("x,c\n" + "1.5,2\n" * 100 + '"1,200.5",b\n' * 100), None).X
    assert X["x"].tolist() == [1.5] * 100 + [1200.5] * 100 and X["c"].tolist() == ["2"] * 100 + ["b"] * 100


def test_svmlight_files_line_up_whatever_their_width_and_base(save):
    train = read_dataset(save("1 0:1 3:2\n-1 1:5\n", "train.txt"), None)
    test = read_dataset(save("1 1:7 9:1\n", "test.svmlight"), None, like=fit_encoder(train.X))
    assert train.y.tolist() == [1, -1] and test.X.toarray().tolist() == [[0, 7, 0, 0]]


def test_idx_folders_and_npz_files_give_flat_images(save, tmp_path):
    images = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    save(gzip.compress(struct.pack(">4I", 0x803, 2, 2, 3) + images.tobytes()), "t10k-images-idx3-ubyte.gz")
    save(struct.pack(">2I2B", 0x801, 2, 7, 9), "t10k-labels-idx1-ubyte")
    np.savez(tmp_path / "d.npz", x_test=images, y_test=[7, 9])
    for path in (tmp_path, tmp_path / "d.npz"):
        X, y, _ = read_dataset(path, None, part="test")
        assert_array_equal(X, images.reshape(2, 6), strict=True)
        assert y.tolist() == [7, 9]


def test_headers_that_ask_for_absurd_memory_are_refused(save, tmp_path):
    save(struct.pack(">4I", 0x803, 2**31, 2**15, 2**15), "train-images-idx3-ubyte")
    with zipfile.ZipFile(tmp_path / "d.npz", "w") as archive, archive.open("X.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (2**55,)})
    wide = save("1 2000000000:1\n", "d.svm")
    for path, cause in [(tmp_path, "declares shape"), (tmp_path / "d.npz", "more memory"), (wide, "limit")]:
        with pytest.raises(ValueError, match=cause):
            read_dataset(path, None)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "x,y\n", "no rows"),
        ("t.csv", "x,z\n1,2\n", "missing column 'y'"),
        ("t.csv", "x,y\n1,2\n1,2,3\n3,4\n", "line 3 .* has 3 cells"),
        ("t.csv", "x,y\n1,2\ninf,3\n", "'x' holds inf in row 2"),
        ("t.csv", b"x,y\n\x81\x8d,2\n\n", "--encoding"),
        ("t.csv.gz", gzip.compress(PLAIN.encode(), mtime=0)[:-20], "ended"),
        ("t.xlsx", b"PK\x03\x04 no more", "workbook"),
        ("t.parquet", b"PAR1 and no more", "Parquet"),
        ("t.npz", b"nothing", "zip"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(save, name, content, cause):
    with pytest.raises((ValueError, OSError), match=f"{name}: .*{cause}") as caught:
        read_dataset(save(content, name), "y")
    assert "\n" not in str(caught.value)


def test_written_text_never_becomes_a_formula():
    file = io.StringIO()
    frame = pd.DataFrame({"=id": ["=1+1", "-1", "-2+A1", "@x", "+", None], "p": [-0.5, 1, 2, 3, 4, 5]})
    write_csv([frame[:2], frame[2:]], file)
    assert file.getvalue() == "'=id,p\n'=1+1,-0.5\n-1,1.0\n'-2+A1,2.0\n'@x,3.0\n+,4.0\n,5.0\n"
    assert frame.iloc[0, 0] == "=1+1"
