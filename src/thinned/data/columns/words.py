"""Splitting text into words, in any script."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import chain, pairwise

from thinned.data.names import caseless

_CHINESE_AND_JAPANESE = "\u3040-\u30ff\u3400-\u9fff"
# Those, Thai and Lao, Tibetan, Burmese and Khmer put no spaces between words.
UNSPACED = f"{_CHINESE_AND_JAPANESE}\U00020000-\U0003ffff\u0e00-\u0eff\u0f00-\u0fff\u1000-\u109f\u1780-\u17ff"
_ASCII_WORD = re.compile(r"\w\w+", re.ASCII)
_LETTERS = re.compile(rf"[^\W{_CHINESE_AND_JAPANESE}]{{2,}}|[{_CHINESE_AND_JAPANESE}]")


def split_words(text: str) -> list[str]:
    """Words of two characters or more. Where a script has no spaces, each character and each pair of them."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    word_or_run, character = _patterns()
    words = []
    for run, word in word_or_run.findall(caseless(text)):
        characters = character.findall(run)
        words += [word] if word else [*characters, *map("".join, pairwise(characters))]
    return words


def split_letters(text: str) -> list[str]:
    """Runs of letters, which end at any combining mark. The vocabularies of format version 1 are made of these."""
    return _ASCII_WORD.findall(text.lower()) if text.isascii() else _LETTERS.findall(caseless(text))


def split_pieces(text: str) -> list[str]:
    """Words, pairs of words, and runs of three and four characters. A short text has too few words to go by."""
    words = split_words(text)
    return [*words, *map(" ".join, pairwise(words)), *chain.from_iterable(map(_character_runs, words))]


@lru_cache(2**15)
def _character_runs(word: str) -> list[str]:
    """With the word's ends marked, and in brackets, which tell a run from a word."""
    marked = f" {word} "
    return [f"[{marked[i : i + size]}]" for size in (3, 4) for i in range(len(marked) - size + 1)]


SPLITTERS: dict[str, Callable[[str], list[str]]] = {
    "words": split_words,
    "pieces": split_pieces,
    "letters": split_letters,
}


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Python's \\w leaves out combining marks, which are the vowels of most scripts of India and South-East Asia."""
    marks = "".join(c for c in map(chr, range(0x300, 0x10000)) if unicodedata.category(c).startswith("M"))
    marks += "\u200c\u200d"  # the joiners
    character = rf"(?=\w)[{UNSPACED}][{marks}]*"
    letter = rf"[^\W{UNSPACED}]"
    return re.compile(rf"((?:{character})+)|({letter}(?:{letter}|[{marks}])+)"), re.compile(character)
