"""Copying images into a folder for each class."""

import filecmp
import itertools
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from polytome.data.folders import DOUBTFUL_FOLDERS
from polytome.decisions.policy import DECISIONS
from polytome.errors import InputError, counted
from polytome.model.predictions import Predictions
from polytome.runtime import atomic

_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]|^[. ]|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")
_LONGEST_NAME_BYTES = 200


def folder_names(classes: Sequence[object]) -> list[str]:
    """One plain folder name for each class, distinct even where the disk ignores case."""
    taken, names = set(DOUBTFUL_FOLDERS.values()), []
    for label in classes:
        safe = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", str(label))
        safe = safe.encode(errors="replace")[:_LONGEST_NAME_BYTES].decode(errors="ignore")
        safe = f"{safe}_" if not safe else f"_{safe}" if _WINDOWS_DEVICE.fullmatch(safe) else safe
        name = next(n for n in _numbered(safe, "") if n.casefold() not in taken)
        taken.add(name.casefold())
        names.append(name)
    return names


def _numbered(stem: str, suffix: str) -> "itertools.chain[str]":
    return itertools.chain([stem + suffix], (f"{stem}-{n}{suffix}" for n in itertools.count(2)))


def copy_into(root: Path, folder_name: str, image: Path) -> bool:
    """Copy under a free name, unless the same image is already there. Says whether it copied."""
    folder = root / folder_name
    folder.mkdir(parents=True, exist_ok=True)
    if not folder.resolve().is_relative_to(root.resolve()):
        raise InputError(f"{folder} is a link that leads outside {root}. Remove the link.")
    for name in _numbered(image.stem, image.suffix):
        target = folder / name
        if not (target.exists() or target.is_symlink()):
            with image.open("rb") as original, atomic.replacing(target) as copy:
                shutil.copyfileobj(original, copy)
            return True
        if target.is_file() and filecmp.cmp(image, target, shallow=False):
            break
    return False


class Sorter:
    def __init__(self, root: Path, classes: Sequence[object]):
        self._root, self._folders, self._copies = root, folder_names(classes), 0

    def sort(self, predictions: Predictions) -> None:
        (images,), outputs = predictions.items.photos.values(), predictions.outputs
        for row in predictions.readable.nonzero()[0].tolist():
            own = self._folders[outputs.probabilities[row].argmax()]
            folder = DOUBTFUL_FOLDERS.get(DECISIONS[outputs.decision[row]], own)
            self._copies += copy_into(self._root, folder, Path(str(images.items[row])))

    @property
    def notes(self) -> list[str]:
        return [f"Copied {counted(self._copies, 'image')} into {self._root}."]
