"""News articles as log counts of the commonest words, from RCV1-v2, 20 Newsgroups or CSV files."""

import gzip
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from sklearn.datasets import load_files
from sklearn.feature_extraction.text import CountVectorizer

from thinned.data import read_dataset
from thinned.paper.lab import Lab
from thinned.paper.sources import opened
from thinned.paper.trial import Split

_WORDS, _TOPICS = 2000, 50
RCV1 = "RCV1-v2"
_SECOND_LEVEL = re.compile(r"[CEM]\d\d|G15|G(?!CAT)[A-Z]+")  # of RCV1's tree of topics


def _find(folder: Path, pattern: str) -> list[Path]:
    paths = {path.name.removesuffix(".gz"): path for path in sorted(folder.glob(pattern))}
    if not paths:
        raise ValueError(f"no file matches {pattern}")
    return list(paths.values())


def _read(path: Path) -> str:
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode("latin-1")


def _rcv1(folder: Path) -> Split:
    """Articles with exactly one second-level topic, among the commonest topics, split in half at random."""
    topics = defaultdict(list)
    for topic, article in re.findall(r"^(\w+) (\d+) 1", _read(_find(folder, "rcv1-v2.topics.qrels*")[0]), re.MULTILINE):
        if _SECOND_LEVEL.fullmatch(topic):
            topics[article].append(topic)
    articles = [
        (words, topics[article][0])
        for path in _find(folder, "lyrl2004_tokens_*")
        for article, words in re.findall(r"\.I (\d+)\s+\.W([^.]*)", _read(path))
        if len(topics[article]) == 1
    ]
    common = dict(Counter(topic for _, topic in articles).most_common(_TOPICS))
    if len(common) < 2:
        raise ValueError("the articles have fewer than two topics")
    table = np.random.default_rng(0).permutation(np.array([each for each in articles if each[1] in common], object))
    train, test = np.array_split(table, 2)
    return Split(*train.T, *test.T)


def _newsgroups(folder: Path) -> Split:
    """In the standard split by date: a file for each message, in a folder for each group."""
    parts = [load_files(folder / f"20news-bydate-{part}", encoding="latin-1") for part in ("train", "test")]
    columns = ((part.data, np.take(part.target_names, part.target)) for part in parts)
    return Split(*(np.array(column, object) for pair in columns for column in pair))


def read_articles(lab: Lab) -> tuple[Split, str]:
    """Also the data set's name."""
    with opened("text", lab.data, lab.log) as folder:
        if any(folder.glob("lyrl2004_tokens_*")):
            name, split = RCV1, _rcv1(folder)
        elif (folder / "20news-bydate-train").exists():
            name, split = "20 Newsgroups", _newsgroups(folder)
        else:
            name = f"The articles in {folder.resolve().name}"
            parts = [read_dataset(_find(folder, f"{part}.csv*")[0], "label") for part in ("train", "test")]
            split = Split(*(column.to_numpy(object) for X, y, _ in parts for column in (X.iloc[:, 0].fillna(""), y)))
    split = lab.sized(split)
    counter = CountVectorizer(max_features=_WORDS, stop_words="english", dtype=np.float32)
    X, X_test = counter.fit_transform(split.X).log1p(), counter.transform(split.X_test).log1p()
    return split._replace(X=X, X_test=X_test), name
