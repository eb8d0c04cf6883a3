"""A file's bytes as lines of text."""

import io
import re
from collections.abc import Iterator

import chardet

from polytome import limits
from polytome.data.table_file import TableFile
from polytome.errors import InputError, listed, option

# Those that spreadsheets write. Given every encoding, a detector picks rare ones for short files.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "mac-roman"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5hkscs"),
)
_SIGNS = re.compile(rb"(?<![\x80-\xff])[\x80\x92-\x94\x96\x97\xa0\xb0\xb1\xb5](?![\x80-\xff])")
"""Degrees, euros, dashes and quotes, which Windows' code pages share and so say nothing about."""
_WESTERN, _WEAK_EVIDENCE = "Windows-1252", 0.02
_BLOCK_BYTES = 2**17


def _encoding(source: TableFile) -> str:
    # Only bytes beyond ASCII tell encodings apart, and the first may lie deep in the file.
    with source.open() as file:
        blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    if sample.isascii() and b"\0" not in sample:
        return "utf-8"
    if b"\0" not in sample:
        # A table is mostly digits, which would drown the few words that carry the evidence.
        words = re.split(rb"[\s,;]", _SIGNS.sub(b"", sample))
        sample = b" ".join(dict.fromkeys(word for word in words if not word.isascii()))
    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_ENCODINGS)
    scores = {guess["encoding"] or "utf-8": guess["confidence"] for guess in guesses}
    best = max(scores.values())
    likely = [name for name, score in scores.items() if score >= 0.85 * best]
    # Western text is the commonest, and names in it often resemble another language's words.
    if not sample or 3 * scores.get(_WESTERN, -1) >= best:
        if not sample or best < _WEAK_EVIDENCE:
            return _WESTERN
        likely = list(dict.fromkeys([_WESTERN, *likely]))
    if len({sample.decode(name, "replace") for name in likely}) > 1:
        raise InputError(
            f"{source.title} could be in {listed(likely)}. Say which with {option('encoding')}."
        )
    return likely[0]


class Text:
    """Each iteration gives the lines from the start, with their line breaks."""

    def __init__(self, source: TableFile, encoding: str | None):
        self._source, self._encoding = source, encoding or _encoding(source)
        self.notes: tuple[str, ...] = ()
        if not (encoding or (found := self._encoding.lower()).startswith(("utf", "ascii"))):
            remedy = f"If letters look wrong, set {option('encoding')}."
            self.notes = (f"{source.title} is read as {found}. {remedy}",)

    def __iter__(self) -> Iterator[str]:
        title, longest = self._source.title, limits.LINE_CHARACTERS
        with self._source.open() as raw, io.TextIOWrapper(raw, self._encoding, newline="") as file:
            while line := file.readline(longest + 1):
                if len(line) > longest:
                    raise InputError(f"{title} has a line past {longest:,} characters.")
                # Files that were joined end to end have a byte order mark at each start.
                yield line.removeprefix("\ufeff")
