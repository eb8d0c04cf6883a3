"""Text to terms: its words, their neighbouring pairs, and their pieces of 2 to 4 letters.

Model files hold these numbers, and programs make them for ONNX, so the rule must never change.
"""

import functools
import itertools
import re
import unicodedata
import zlib

# Marks, symbols, Chinese characters and emoji are words by themselves. `\w` would cut Hindi apart.
_ALONE = r"\s\x00-/:-@\[-`{-\xbf\u060c\u061f\u0964\u2000-\u303f\u3400-\u9fff\U0001f000-\U0001faff"
_WORD = re.compile(rf"""[^{_ALONE}]{{1,40}}|[^\s.,;:'"()_\u2018-\u201f-]""")


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where the words stand in the text as it was written."""
    return [found.span() for found in _WORD.finditer(text)]


def _number(term: str) -> int:
    return 2 * zlib.crc32(term.encode())


@functools.lru_cache(2**15)
def _word_and_pieces(word: str) -> tuple[int, ...]:
    spaced = f" {word} "
    pieces = (spaced[start : start + n] for n in (2, 3, 4) for start in range(len(spaced) - n + 1))
    return _number(word) + 1, *map(_number, pieces)


def terms(text: str) -> set[int]:
    """Whole words have odd numbers. Empty text has one term, which is the pair of its two ends."""
    own = words(text)
    pairs = {_number(f"{one}\t{other}") for one, other in itertools.pairwise(["", *own, ""])}
    return pairs.union(*map(_word_and_pieces, own))
