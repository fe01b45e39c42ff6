"""Every line of a file is a row, the header, or something that the reader reports by its number."""

import bz2
import csv
import io
import json
import lzma
import re
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from thinned.data import DataWarning, ReadOptions, fit_encoder, read_dataset, stream_rows
from thinned.data.files import delimited

pytestmark = pytest.mark.usefixtures("in_tmp")


def read(content, target=None, name="t.csv", **options):
    Path(name).write_text(content, "utf-8", newline="")
    return read_dataset(name, target, options=ReadOptions(**options))


def reported_lines(caught):
    lines = set()
    for warning in caught:
        if found := re.match(r"lines? ([-\d, ]+) (is|are) left out", str(warning.message)):
            for run in found[1].split(", "):
                lines |= set(range(int(run.split("-")[0]), int(run.split("-")[-1]) + 1))
    return lines


def messy_file(random):
    """The text, the rows in it, and the numbers of the lines that are neither rows, nor blank, nor the header."""
    separator, ending = ",;\t|"[random.integers(4)], ["\n", "\r\n", "\r"][random.integers(3)]
    texts = ["plain", "two words", f"a{separator} b", 'a 32" screen', "first\nsecond", "#7", "Łódź"]
    lines, rows, others = [], [], set()

    def add(cells, is_other=False):
        written = io.StringIO()
        csv.writer(written, delimiter=separator, lineterminator="\n").writerow(cells)
        lines.extend(written.getvalue().splitlines())
        if is_other:
            others.add(len(lines))

    header = ["row", "size", "remark", "extra"]
    for title in random.permutation(["Sales report", "# exported today"])[: random.integers(3)]:
        add([title, *[""] * random.choice([0, 3])], is_other=True)
        lines += [""] * random.integers(2)
    add(header)
    for k in range(random.integers(20, 120)):
        if k > 3 and random.random() < 0.05:
            add([header, ["# a comment"], [""] * 4][random.integers(3)], is_other=True)
        lines += [""] * (random.random() < 0.03)
        rows.append([k, int(random.integers(900)), random.choice(texts), random.choice(["x", ""])])
        add(rows[-1][: 3 if rows[-1][3] == "" and random.random() < 0.3 else 4])
    for footer in random.permutation(3)[: random.integers(3)]:
        lines += [""] * random.integers(2)
        add([["Total", 12345, "", ""], ["Source: our own books"], ["Figures are provisional"]][footer], is_other=True)
    return ending.join(lines) + ending * random.integers(2), rows, others


@pytest.mark.parametrize("seed", range(60))
def test_every_line_is_accounted_for(seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", int(random.choice([40, 300, 10**6])))
    content, rows, others = messy_file(random)
    with warnings.catch_warnings(record=True, action="always") as caught:
        X = read(content).X
    assert list(X) == ["row", "size", "remark", "extra"]
    assert X.fillna("").to_numpy().tolist() == rows
    assert reported_lines(caught) == others


@pytest.mark.parametrize("seed", range(20))
def test_whatever_a_csv_writer_wrote_is_read_back(seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", int(random.choice([40, 10**6])))
    cells = ["x" + "".join(random.choice(list("ab ,;\"\n\\'1"), random.integers(12))) for _ in range(120)]
    table = pd.DataFrame({"n": range(60), "first": cells[:60], "second": cells[60:]})
    table.to_csv("t.csv", index=False, quoting=random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item())
    assert read_dataset("t.csv", None).X.to_numpy().tolist() == table.to_numpy().tolist()


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("closing", ['a 32" screen', 'a screen of 32"', "no quote at all"])
def test_stray_quotes_swallow_no_rows(separator, closing):
    texts = [f"review number {k}" for k in range(30)]
    texts[4], texts[20] = '"A fine start', closing
    data = read(f"text{separator}y\n" + "".join(f"{text}{separator}{k % 2}\n" for k, text in enumerate(texts)), "y")
    assert data.X["text"].tolist() == texts and data.y.tolist() == [0, 1] * 15


@pytest.mark.parametrize(
    "row",
    [
        "{k}.5,3,{label}",
        "?,{k},{label}",
        "2024-01-{day},{k}",
        "'{label}','{other}'",
        "a text of very many words {k}\t1",
    ],
)
def test_a_first_row_of_data_is_no_header(row):
    content = "".join(
        row.format(k=k, day=13 + k % 9, label="ab"[k % 2], other="uvw"[k % 3]).replace("?", "?" if k == 0 else str(k))
        + "\n"
        for k in range(24)
    )
    X = read(content).X
    assert (len(X), X.columns[0]) == (24, "column1") and "'" not in str(X.iloc[0, 0])


@pytest.mark.parametrize("header", ["a,b,c,d", "0,1,2,3", "place,1990,2000,2010", "name,1/22/20,1/23/20,1/24/20"])
def test_a_header_may_hold_years_positions_or_dates(header):
    rows = np.random.default_rng(0).integers(3000, size=(20, 4))
    assert list(read("\n".join([header, *(",".join(map(str, row)) for row in rows)])).X) == header.split(",")


@pytest.mark.filterwarnings("ignore:line . is left out")
def test_a_header_of_two_rows_names_every_column():
    rows = "".join(f"place {k},{k},{k % 7},{k % 5}\n" for k in range(20))
    assert list(read(",Total,Sex,\nCountry,,Male,Female\n" + rows).X) == ["Country", "Total", "Male", "Female"]


def test_a_first_row_that_falls_steadily_does_not_displace_a_header_with_unused_columns():
    rows = [[7, *np.geomspace(900, 5, 9).round(1)], *np.random.default_rng(0).integers(900, size=(20, 10))]
    content = "\n".join(",".join(map(str, row)) for row in [["place", *range(2000, 2011)], *rows])
    assert read(content).X.shape == (21, 12)


def test_an_unclear_first_row_names_the_options_that_settle_it():
    content = "alpha,beta,3,4\n" + "".join(f"{k},{k % 5},{k % 7},{k % 6}\n" for k in range(20))
    with pytest.raises(ValueError, match="say --header or --no-header"):
        read(content)
    assert list(read(content, header=True).X) == ["alpha", "beta", "3", "4"]
    with pytest.warns(DataWarning, match="is not a number"):
        assert len(read(content, header=False).X) == 21


def test_a_row_with_too_many_cells_is_named_even_if_it_looks_like_a_comment():
    with pytest.raises(ValueError, match=r"line 3 \('#500,1,2'\) has 3 cells"):
        read("order,y\n#499,1\n#500,1,2\n#501,0\n")


def test_many_empty_quoted_cells_take_no_time():
    assert (
        read('"name","a",' + '"",' * 60 + '"z",\n' + ('"x","1",' + '"",' * 60 + '"2",\n') * 3).X["z"].tolist()
        == [2] * 3
    )


@pytest.mark.parametrize("separator", [",", " "])
def test_a_header_may_be_written_as_a_comment(separator):
    np.savetxt("t.txt", np.arange(30.0).reshape(10, 3), delimiter=separator, header=separator.join("yab"))
    data = read_dataset("t.txt", "y")
    assert (list(data.X), data.y.tolist()) == (["a", "b"], list(range(0, 30, 3)))


def test_words_are_split_at_spaces_only_if_no_separator_explains_them():
    assert read("color size y\n" + "red s yes\nblue m no\n" * 5, "y").X.shape == (10, 2)
    assert read('"A stray quote is right here\t1\n' + "text number 3 is right here\t0\n" * 20).X.shape == (21, 2)


def test_a_count_of_rows_is_a_footnote():
    with pytest.warns(DataWarning, match="line 12 is left out, taken for a footnote"):
        assert len(read("a,b\n" + "1,2\n" * 10 + "(10 rows)\n").X) == 10


def test_rows_may_lack_their_last_cells():
    X = read('"job","note","secs","why"\n' + '"j0","a:1;b:2;","7"\n"j1","c,d"\n' * 5).X
    assert X.iloc[:2, :2].to_numpy().tolist() == [["j0", "a:1;b:2;"], ["j1", "c,d"]] and X["why"].isna().all()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x,z\n1,2\n,\n3,4\n,\n", [1, np.nan, 3, np.nan]),
        ("x,z\n1,2\n\n3,4\n\n", [1, 3]),
        ('x\n1\n\n3\n""\n\n', [1, np.nan, 3, np.nan]),
    ],
)
def test_a_row_of_gaps_is_answered(content, expected):
    Path("t.csv").write_text(content)
    ((X, _),) = stream_rows("t.csv", like=fit_encoder(pd.DataFrame({"x": [1, 2]})))
    np.testing.assert_array_equal(X["x"], expected)


def test_rs_bare_na_is_a_gap_and_its_quoted_na_is_a_word():
    rows = '"1",0.5,NA\n"2",1.5,"NA"\n"3",NA,"EU"\n'
    for content in ('"","x","y"\n' + rows, '"x","y"\n' + rows, '"","x","y","z"\n"0",2.5,"EU","a"\n' + rows):
        data = read(content, "y")
        assert data.y.tolist()[-3:] == [None, "NA", "EU"] and data.X["x"].tolist()[-3:-1] == [0.5, 1.5]


TABLE = pd.DataFrame(
    {"mass": [1.5, np.nan, 3.0, 4.5], "city": ["Oslo, N", "Lima", "Oslo, N", "Rome"], "y": [0, 1, 0, 1]}
)
CSV = TABLE.to_csv(index=False)
ARFF = "% a note\n@relation t\n@attribute mass real\n@attribute city {Oslo,Lima,Rome}\n@attribute y numeric\n@data\n"


def write_zip(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", "notes")
        archive.writestr("data/t.csv", CSV)


def write_parts(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    TABLE[:1].to_parquet(path / "part-2.parquet")
    TABLE[1:].to_parquet(path / "part-10.parquet")


FORMATS = {
    "t.data": lambda path: path.write_text(TABLE.to_csv(index=False, sep=" ", na_rep="?").replace(" 1", " \t 1")),
    "escaped.csv": lambda path: TABLE.to_csv(path, index=False, quoting=csv.QUOTE_NONE, escapechar="\\"),
    "t.json": lambda path: TABLE.to_json(path, orient="records", indent=2),
    "columns.json": lambda path: TABLE.to_json(path),
    "split.json": lambda path: TABLE.to_json(path, orient="split"),
    "nested.json": lambda path: path.write_text(json.dumps({"n": 4, "rows": TABLE.to_dict("records")})),
    "t.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "t.jsonl.gz": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "t.arff": lambda path: path.write_text(ARFF + "1.5,Oslo,0\n?,Lima,1\n3,Oslo,0\n4.5,Rome,1\n"),
    "t.feather": TABLE.to_feather,
    "parts": write_parts,
    "t.zip": write_zip,
    "t.csv.bz2": lambda path: path.write_bytes(bz2.compress(CSV.encode())),
    "t.csv.xz": lambda path: path.write_bytes(lzma.compress(CSV.encode())),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_table(name):
    FORMATS[name](Path(name))
    X, y, _ = read_dataset(name, "y")
    np.testing.assert_array_equal(X["mass"], TABLE["mass"])
    cities = [city[:4] for city in TABLE["city"]] if name == "t.arff" else TABLE["city"].tolist()
    assert (X["city"].tolist(), y.tolist()) == (cities, TABLE["y"].tolist())


@pytest.mark.parametrize(("method", "kind"), [("to_pickle", "pickle"), ("to_stata", "Stata"), ("to_html", "HTML")])
def test_a_format_that_is_not_read_is_named(method, kind):
    getattr(TABLE, method)("t")
    with pytest.raises(ValueError, match=f"{kind}.* is not read: save the table as CSV"):
        read_dataset("t", "y")


def test_multilabel_svmlight_files_line_up():
    train = read("1,3 1:2\n2 2:1\n 1:5\n", name="train.txt")
    assert train.y.to_dict("list") == {"label1": [1, 0, 0], "label2": [0, 1, 0], "label3": [1, 0, 0]}
    assert read("3 1:1\n", train.target_names, name="test.txt").y.to_numpy().tolist() == [[0, 0, 1]]


def test_a_single_column_of_texts_or_amounts_is_not_split_at_its_spaces():
    assert read("power\n" + "".join(f"{k} bhp\n" for k in range(30))).X["power"].tolist() == list(range(30))
    assert read("the text\n" + "good film\nbad film\n" * 9).X.shape == (18, 1)


def test_an_option_that_the_format_cannot_obey_is_reported():
    TABLE.to_parquet("t.parquet")
    with pytest.warns(DataWarning, match="--header has no effect"):
        read_dataset("t.parquet", "y", options=ReadOptions(header=False))


def test_the_notes_on_a_wide_table_are_not_copied_for_each_column():
    X = read(";".join(f"c{j}" for j in range(50)) + "\n" + (";".join(["1,5"] * 50) + "\n") * 3).X
    assert X["c1"].attrs["thinned"] is X.attrs["thinned"]


def test_tabs_between_numbers_win_over_the_spaces_within_a_text(tmp_path):
    rows = [f"{i}\t{i / 4}\t{-i}\t{i % 3}\t7.5\t1\t2\t{i * i}\tNEAR BAY" for i in range(30)]
    (tmp_path / "t.csv").write_text("\n".join(["a\tb\tc\td\te\tf\tg\ty\tplace", *rows]))
    X, y, _ = read_dataset(tmp_path / "t.csv", "y")
    assert X.place.tolist() == ["NEAR BAY"] * 30 and y.tolist() == [i * i for i in range(30)]
