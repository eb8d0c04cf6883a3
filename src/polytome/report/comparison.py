"""How a new model did beside an old one, in words, as a table and as JSON."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from polytome.data.levels import Levels
from polytome.decisions.differences import Difference, Verdict
from polytome.decisions.policy import percent
from polytome.errors import counted
from polytome.model.display import card
from polytome.model.wording import amount

_TITLES = {
    "error": "Wrong answers",
    "log_loss": "Log loss (lower is better)",
    "accepted": "Sorted alone",
    "cost": "Cost for each item",
}


@dataclass(frozen=True)
class Change:
    item: int | str
    """The row number or the file name."""
    label: str
    old: str
    new: str
    accepted_wrongly: bool
    """Whether the model that got it wrong would have sorted it alone."""
    cells: str
    """The first few of a row's."""
    photo: Any


@dataclass(frozen=True, repr=False)
class Comparison:
    verdict: Verdict
    reasons: tuple[str, ...]
    items: int
    differences: dict[str, Difference]
    mended: list[Change]
    broken: list[Change]
    notes: tuple[str, ...]
    levels: Levels | None
    """For showing photos that are not 8-bit."""

    @property
    def passes(self) -> bool:
        """Whether the new model is shown to be at least about as good."""
        return self.verdict in (Verdict.BETTER, Verdict.SAME)

    @property
    def headline(self) -> str:
        if self.verdict is Verdict.TOO_FEW:
            return "There are too few items to tell which model is better."
        return f"The new model is {self.verdict}."

    @property
    def basis(self) -> str:
        return (
            f"Of {counted(self.items, 'item')}, the new model mends {len(self.mended):,} that the "
            f"old one got wrong, and breaks {len(self.broken):,} that it got right."
        )

    def rows(self) -> list[tuple[str, ...]]:
        """A header, and each measure as text."""
        rows: list[tuple[str, ...]] = [("", "Old", "New", "Change", "95% interval")]
        for name, own in self.differences.items():
            is_share = name in ("error", "accepted")
            value: Callable[[float], str] = percent if is_share else amount
            change, *ends = (
                f"{100 * x:+.1f}" if is_share else f"{x:+.3g}" for x in (own.change, *own.interval)
            )
            ending = change + " points" * is_share, " to ".join(ends)
            rows.append((_TITLES[name], value(own.old), value(own.new), *ending))
        return rows

    def as_json(self) -> dict[str, Any]:
        def changes(some: list[Change]) -> list[dict[str, Any]]:
            return [{k: v for k, v in vars(each).items() if k != "photo"} for each in some]

        return {
            "verdict": self.verdict,
            "passes": self.passes,
            "summary": " ".join([self.headline, *self.reasons]),
            "items": self.items,
            **{
                name: {"old": d.old, "new": d.new, "change": d.change, "interval": d.interval}
                for name, d in self.differences.items()
            },
            "mended": changes(self.mended),
            "broken": changes(self.broken),
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        return " ".join([self.headline, *self.reasons, self.basis])

    def _repr_html_(self) -> str:
        header, *rows = self.rows()
        return card(self.headline, (*self.reasons, self.basis), {header: rows}, self.notes)
