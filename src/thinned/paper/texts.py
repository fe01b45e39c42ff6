"""News articles as log counts of the commonest words, from RCV1-v2 or from CSV files."""

import gzip
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from thinned.data import read_dataset
from thinned.paper.lab import Lab, Split
from thinned.paper.sources import opened

_WORDS, _TOPICS = 2000, 50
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


def read_articles(lab: Lab) -> tuple[Split, bool]:
    """Also whether it is RCV1."""
    with opened("text", lab.data, lab.log) as folder:
        if is_rcv1 := any(folder.glob("lyrl2004_tokens_*")):
            split = _rcv1(folder)
        else:
            parts = [read_dataset(_find(folder, f"{part}.csv*")[0], "label") for part in ("train", "test")]
            split = Split(*(column.to_numpy(object) for X, y, _ in parts for column in (X.iloc[:, 0].fillna(""), y)))
    split = lab.sized(split)
    counter = CountVectorizer(max_features=_WORDS, stop_words="english", dtype=np.float32)
    X, X_test = counter.fit_transform(split.X).log1p(), counter.transform(split.X_test).log1p()
    return split._replace(X=X, X_test=X_test), is_rcv1
