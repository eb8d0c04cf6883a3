"""Clock readings, which dates, times of day and durations share."""

import numpy as np
import polars as pl

CLOCK = (
    r"(?<hours>\d+):(?<minutes>[0-5]\d)(?::(?<seconds>[0-6]\d))?(?<fraction>[.,]\d+)?"
    r"(?:\s*(?<half>[AaPp])\.?[Mm]\b\.?)?"
)
SECONDS_A_DAY = 86_400


def clock_seconds(parts: pl.DataFrame, short_is_minutes: bool = False) -> np.ndarray:
    """From the groups of `CLOCK`. 33:03 is hours and minutes, unless `short_is_minutes`."""
    hours, minutes, seconds = (pl.col(n).cast(float) for n in ("hours", "minutes", "seconds"))
    half = pl.col("half").str.to_lowercase()
    hours = (
        pl.when(half.is_null()).then(hours).when(hours <= 12).then(hours % 12 + 12 * (half == "p"))
    )
    fraction = pl.col("fraction").str.replace(",", ".", literal=True).cast(float)
    short = seconds.is_null() & half.is_null() & (fraction.is_not_null() | short_is_minutes)
    whole = 3600 * hours + 60 * minutes + seconds.fill_null(0)
    total = pl.when(short).then(whole / 60).otherwise(whole) + fraction.fill_null(0)
    return parts.select(total).to_series().to_numpy()
