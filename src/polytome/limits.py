"""The stated limits. Each is above what real jobs bring, and input past one is refused quickly."""

from polytome.errors import LimitError

COLUMNS = 20_000
CLASSES = 2_000
INDUCING_POINTS = 8_192
CONDITIONING_ROWS = 512
"""That `gp.condition` adds at once."""
SUGGESTIONS = 5_000
PILE_ITEMS = 1_000_000
"""That the labelling page opens."""
CELL_CHARACTERS = 131_072
LINE_CHARACTERS = 16 * 2**20
WORKBOOK_BYTES = 2**30
SHEET_ROWS = 2**20
IMAGE_PIXELS = 80_000_000
IMAGE_SIDE = 1024
"""That a model resizes to."""
MODEL_DESCRIPTION_BYTES = 64 * 2**20
ONNX_BYTES = 2**31 - 2**24
"""What one Protocol Buffers message can hold, less room for the graph."""
BYTES_AT_ONCE = 2**31
"""Of a streamed table, for the inference methods that need all of its rows together."""


PAST = "past the limit"
"""In every message about a limit."""


def refuse_past(limit: int, count: int, what: str, remedy: str) -> None:
    if count > limit:
        raise LimitError(f"{what}: {count:,} is {PAST} of {limit:,}. {remedy}")


def refuse_classes(count: int) -> None:
    refuse_past(CLASSES, count, "Classes", "Is the label column the right one?")
