"""What reading some items brought to light, beside their values."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from polytome.errors import InputError, counted, option


class Style(NamedTuple):
    """One of two ways to write a value, such as ("decimal", "comma")."""

    option: str
    name: str


_IN_WORDS = {
    "point": "has a decimal point",
    "comma": "has a decimal comma",
    "dmy": "starts with the day",
    "mdy": "starts with the month",
}
_KINDS = {"decimal": "fraction", "date_order": "date"}


@dataclass
class Remarks:
    unreadable: dict[int, str] = field(default_factory=dict)
    """By position, why an item has no value."""
    unseen: Counter[str] = field(default_factory=Counter)
    """By column, how many values training gave no example of."""
    assumed: dict[Style, str] = field(default_factory=dict)
    """A cell that could be read in two ways, and was read in this style."""
    shown: dict[Style, str] = field(default_factory=dict)
    """A cell that can only be in this style, which is not the expected one."""
    restyled: set[Style] = field(default_factory=set)
    """The styles that a whole file was read in, against those of training."""

    def add(self, later: Remarks) -> None:
        """Take in a later batch's counts and styles, and check the styles together."""
        self.unseen += later.unseen
        self.restyled |= later.restyled
        self.assumed, self.shown = later.assumed | self.assumed, later.shown | self.shown
        self.check_styles()

    def check_styles(self) -> None:
        """A cell in another style changes no neighbour's value, but does put it in doubt."""
        for style, sure in self.shown.items():
            for other, doubtful in self.assumed.items():
                if other.option == style.option and other != style:
                    raise InputError(
                        f"{sure} {_IN_WORDS[style.name]}, so it is "
                        f"unclear how to read {doubtful}. Correct the first or, if all the data is "
                        f"written that way, say so with {option(*style)}."
                    )

    @property
    def notes(self) -> list[str]:
        restyled = [
            f"Unlike in training, each {_KINDS[style.option]} in the file {_IN_WORDS[style.name]}. "
            "It is read that way."
            for style in sorted(self.restyled)
        ]
        return restyled + [
            f"{counted(count, 'value')} of {name!r} {'was' if count == 1 else 'were'} unseen, or "
            "too rare to learn, in training. Where that matters, the item is unsure."
            for name, count in self.unseen.items()
            if count
        ]
