"""Dates to features: a trend, and places in the day, the week, the month and the year."""

import enum
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import numpy as np

from polytome.inputs.base import Encoder
from polytome.inputs.layout import INDICATOR_HEIGHT, Layout, Role
from polytome.inputs.strays import ordinary_range
from polytome.runtime.sources import Features

_DAYS_A_YEAR = 365.25
_DAYS_TO_SHOW_A_YEAR = 330
"""In a shorter time, the place in the year is the trend again, and would be extrapolated."""
_DAYS_TO_SHOW_A_MONTH = 90
_CHANCE_OF_SEASONS = 0.5
"""Less than a year of rows cannot tell a season from a lasting change."""
_TREND_RANGE = 0.01, 0.99
"""Earlier and later dates are read as these quantiles of training's."""
_MARCH_OF_YEAR_0 = -719_468
"""In days since 1970. Years that start in March have their leap day last."""


class Facet(enum.IntEnum):
    TREND, HOUR, WEEKDAY, DAY, SEASON, BLANK = range(6)


_WAVES = {Facet.HOUR: (1, 2, 3), Facet.WEEKDAY: (1,), Facet.SEASON: (1,)}
_FEATURES = (
    *((facet, Role.VALUE) for facet in Facet if facet != Facet.BLANK),
    *((facet, Role.PLAIN) for facet, waves in _WAVES.items() for _ in 2 * waves),
    (Facet.WEEKDAY, Role.PLAIN),
    (Facet.BLANK, Role.PLAIN),
)


def _new_year(year: Any) -> Any:
    """The first of March, in days since 1970."""
    floor = year.__array_namespace__().floor
    leaps = floor((year + 0.5) / 4) - floor((year + 0.5) / 100) + floor((year + 0.5) / 400)
    return _MARCH_OF_YEAR_0 + 365 * year + leaps


def _month_start(months_since_march: Any) -> Any:
    return months_since_march.__array_namespace__().floor(30.6 * months_since_march + 0.5)


def days_of(parts: dict[str, Any]) -> Any:
    """Days since 1970, from the values of one `moment` or `packed` date, or of a date's parts."""
    first = next(iter(parts.values()))
    xp, one = first.__array_namespace__(), 0 * first + 1
    if "packed" in parts:
        year, months = xp.floor((first + 0.5) / 1e4), xp.floor((first + 0.5) / 100)
        parts = {"year": year, "month": months - 100 * year, "day": first - 100 * months}
    if parts.keys() & {"moment", "count"}:
        return first
    year = parts.get("year", 2001 * one)
    month, day = (xp.floor(parts.get(name, one) + 0.5) for name in ("month", "day"))
    early = xp.where(month < 3, 1.0, 0.0)
    return _new_year(xp.floor(year + 0.5) - early) + _month_start(month - 3 + 12 * early) + day - 1


def _features(days: Any, trend: Any, blank: Any) -> Any:
    """As `_FEATURES` lists them."""
    xp = days.__array_namespace__()
    whole = xp.floor(days + 1e-9)
    year = xp.floor((whole - _MARCH_OF_YEAR_0 + 2) / 365.2425)
    year = xp.where(_new_year(year) > whole, year - 1, year)
    since_march = whole - _new_year(year)
    weekday = whole + 3 - 7 * xp.floor((whole + 3.5) / 7)
    turns = {
        Facet.HOUR: days - whole,
        Facet.WEEKDAY: weekday / 7,
        Facet.DAY: since_march - _month_start(xp.floor((since_march + 0.5) / 30.6)),
        Facet.SEASON: since_march / _DAYS_A_YEAR,
    }
    waves = (
        xp.sin(2 * np.pi * (n * turns[facet] + phase))
        for facet, own in _WAVES.items()
        for n in own
        for phase in (0, 0.25)
    )
    flags = (xp.where(flag, INDICATOR_HEIGHT, 0.0) for flag in (weekday > 4.5, blank))
    return xp.stack([trend, *turns.values(), *waves, *flags], axis=1)


def _facets_shown(parts: Sequence[str], days: np.ndarray) -> list[Facet]:
    span, given = np.ptp(days.clip(*ordinary_range(days))), set(parts)
    if given & {"moment", "packed"}:
        given = {"year", "month", "day"}
    dated, several_days = "year" in given, len(np.unique(np.floor(days))) > 7
    shown = {
        Facet.TREND: dated or "count" in given,
        Facet.HOUR: "moment" in parts and span >= 1,
        Facet.WEEKDAY: dated and "day" in given and several_days,
        Facet.DAY: "day" in given and span >= _DAYS_TO_SHOW_A_MONTH,
        Facet.SEASON: "month" in given and (span >= _DAYS_TO_SHOW_A_YEAR or not dated),
        Facet.BLANK: True,
    }
    return [facet for facet, is_shown in shown.items() if is_shown]


def dates_among(inputs: Sequence[Any]) -> list[list[int]]:
    """The positions of the inputs that make each date."""
    dates: dict[tuple[bool, str], list[int]] = {}
    for position, each in enumerate(inputs):
        is_part = each.part in ("year", "month", "day")
        dates.setdefault((is_part, each.date_name if is_part else each.name), []).append(position)
    return list(dates.values())


class Calendar(eqx.Module):
    """One date's part of a `DateEncoder`."""

    trend_range: np.ndarray
    kept: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    columns: tuple[int, ...] = eqx.field(static=True)
    parts: tuple[str, ...] = eqx.field(static=True)
    may_be_seasonal: bool = eqx.field(static=True, default=False)
    """Training saw months but no whole year, so what looks like a trend may come round again."""

    def _days(self, values: Any) -> Any:
        return days_of({p: values[:, c] for p, c in zip(self.parts, self.columns, strict=True)})

    def __call__(self, values: Any, blank: Any, trend: Any = None) -> Any:
        xp, days = values.__array_namespace__(), Calendar._days(self, values)
        trend = days if trend is None else trend
        trend = xp.clip(trend, self.trend_range[:1], self.trend_range[1:])
        features = _features(days, trend, blank[:, self.columns[0]])[:, self.kept]
        return (features - self.centre[None]) / self.scale[None]

    def as_seasons(self, values: Any, blank: Any) -> tuple[Any, Any]:
        """Later dates as the same time of training's year, and the chance that this is right.

        The months that training lacks lead back to its start, ever more likely as they near it.
        """
        xp, days = values.__array_namespace__(), self._days(values)
        if not self.may_be_seasonal:
            return self(values, blank), 0 * days
        start, end = self.trend_range[:1], self.trend_range[1:]
        same = days - _DAYS_A_YEAR * xp.floor((days - start) / _DAYS_A_YEAR)
        nearness = xp.where(same > end, (same - end) / (start + _DAYS_A_YEAR - end), 1.0)
        features = self(values, blank, xp.where(same > end, start, same))
        return features, xp.where(days > end, _CHANCE_OF_SEASONS * nearness, 0.0)

    @classmethod
    def learn(
        cls, columns: Sequence[int], parts: Sequence[str], values: np.ndarray, blank: np.ndarray
    ) -> Self:
        days = days_of(dict(zip(parts, values.T[list(columns)], strict=True)))
        limits = np.quantile(days.clip(*ordinary_range(days)), _TREND_RANGE)
        features = _features(days, days.clip(*limits), blank[:, columns[0]])
        facets, roles = np.transpose(_FEATURES)
        kept = np.isin(facets, _facets_shown(parts, days)) & (features.std(axis=0) > 1e-7)
        # One is always kept, so that the input has a feature.
        kept[0] |= not kept.any()
        scale = np.where(roles == Role.VALUE, features.std(axis=0) + 1e-9, 1)[kept]
        entries, centre = np.flatnonzero(kept).astype(np.int32), features.mean(axis=0)[kept]
        months = "count" not in parts and _DAYS_TO_SHOW_A_MONTH <= np.ptp(limits) < _DAYS_A_YEAR
        doubtful = bool(months and kept[0] and not kept[facets == Facet.SEASON].any())
        return cls(limits, entries, centre, scale, tuple(columns), tuple(parts), doubtful)


class DateEncoder(Encoder):
    """For inputs that say which `part` of a date they hold. No date counts toward novelty."""

    fill: np.ndarray
    days_per_unit: np.ndarray
    first_day: np.ndarray
    calendars: tuple[Calendar, ...]

    @classmethod
    def learn(cls, inputs: Sequence[Any], values: np.ndarray) -> tuple[Self, Layout]:
        fill = np.nanquantile(np.where(np.isinf(values), np.nan, values), 0.5, 0, method="lower")
        units = (np.array([getattr(e, n) for e in inputs]) for n in ("days_per_unit", "first_day"))
        bare = cls(np.nan_to_num(fill), *units, ())  # type: ignore[call-arg, arg-type]
        calendars = tuple(
            Calendar.learn(own, [inputs[c].part for c in own], *bare._filled(values))
            for own in dates_among(inputs)
        )
        facets, roles = np.array(_FEATURES)[np.concatenate([c.kept for c in calendars])].T
        origins = np.concatenate([np.full(len(c.kept), c.columns[0], np.int32) for c in calendars])
        names, no_weights = tuple(each.name for each in inputs), np.zeros(len(roles), np.float32)
        layout = Layout(roles.astype(np.int8), origins, names, no_weights, facets=facets)
        return cls(bare.fill, bare.days_per_unit, bare.first_day, calendars), layout

    def _filled(self, values: Any) -> tuple[Any, Any]:
        xp = values.__array_namespace__()
        filled = xp.clip(xp.where(blank := xp.isnan(values), self.fill[None], values), -1e19, 1e19)
        return filled * self.days_per_unit[None] + self.first_day[None], blank

    def __call__(self, values: Any) -> Features:
        filled = self._filled(values)
        parts = [Calendar.__call__(each, *filled) for each in self.calendars]
        return Features.of(values.__array_namespace__().concat(parts, axis=1))

    def second_reading(self, values: Any) -> tuple[Features, Any] | None:
        if not any(each.may_be_seasonal for each in self.calendars):
            return None
        xp, filled = values.__array_namespace__(), self._filled(values)
        parts, chances = zip(*(each.as_seasons(*filled) for each in self.calendars), strict=True)
        return Features.of(xp.concat(parts, axis=1)), xp.stack(chances).max(axis=0)

    @staticmethod
    def absences(values: Any) -> Any:
        xp = values.__array_namespace__()
        return xp.where(xp.isnan(values), 1, 0)

    def units(self, inputs: Sequence[Any]) -> np.ndarray:
        days = {calendar.columns[0]: calendar.scale[0] for calendar in self.calendars}
        return np.array([days.get(column, 1.0) for column in range(len(inputs))])

    def probes(self, inputs: Sequence[Any], random: np.random.Generator) -> np.ndarray:
        noise = super().probes(inputs, random)
        moments = np.array([each.part == "moment" for each in inputs])
        values = self.fill + np.where(moments, 200 * noise / self.days_per_unit, 0)
        return np.where(random.random(values.shape) < 0.05, np.nan, values)
