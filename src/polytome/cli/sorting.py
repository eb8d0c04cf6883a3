"""Copying images into a folder for each class."""

import filecmp
import itertools
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from polytome.data.chosen import MARK, SORTED_RECORD, has_mark, sorted_copies
from polytome.data.folders import DOUBTFUL_FOLDERS
from polytome.decisions.thresholds import DECISIONS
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


def _numbered(stem: str, suffix: str) -> itertools.chain[str]:
    return itertools.chain(
        [stem + suffix], (f"{_cut(stem)}-{n}{suffix}" for n in itertools.count(2))
    )


def _cut(name: str) -> str:
    """Short enough to take a number."""
    whole = os.fsencode(name)
    return (
        name
        if len(whole) <= _LONGEST_NAME_BYTES
        else whole[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    )


def _plain_stem(image: Path) -> str:
    return image.stem.removesuffix(MARK)


class Sorter:
    """Leaves each image in one folder. It moves only unchanged copies that it made."""

    def __init__(self, root: Path, classes: Sequence[object]):
        self._root, self._folders, self._counts = root, folder_names(classes), Counter[str]()
        self._record, self._placed = root / SORTED_RECORD, sorted_copies(root)
        for gone in [path for path in self._placed if not path.exists()]:
            self._forget(gone)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for name in (*self._folders, *DOUBTFUL_FOLDERS.values()):
            for path in (root / name).glob("*") if not (root / name).is_symlink() else ():
                self._index(path)

    def _index(self, path: Path) -> None:
        for stem in {_cut(_plain_stem(path)), re.sub(r"-\d+$", "", _plain_stem(path))}:
            self._by_stem[stem].append(path)

    def _free_name(self, folder: Path, image: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        if not folder.resolve().is_relative_to(self._root.resolve()):
            raise InputError(
                f"{folder} is a link that leads outside {self._root}. Remove the link."
            )
        stem, suffix = image.stem, image.suffix
        if folder.name in DOUBTFUL_FOLDERS.values() or has_mark(image):
            stem, suffix = _cut(_plain_stem(image)), MARK + suffix
        targets = (folder / name for name in _numbered(stem, suffix))
        target = next(path for path in targets if not (path.exists() or path.is_symlink()))
        self._write(b"+", target)
        self._placed.add(target)
        self._index(target)
        return target

    def _forget(self, path: Path) -> None:
        self._placed.discard(path)
        self._write(b"-", path)

    def _write(self, change: bytes, path: Path) -> None:
        with self._record.open("ab") as record:
            record.write(change + os.fsencode(path.relative_to(self._root)) + b"\0")

    def _place(self, image: Path, folder: Path) -> None:
        named_alike = filter(Path.is_file, dict.fromkeys(self._by_stem[_cut(_plain_stem(image))]))
        copies = [path for path in named_alike if filecmp.cmp(image, path, shallow=False)]
        elsewhere = [path for path in copies if path.parent != folder]
        if any(path not in self._placed for path in elsewhere):
            self._counts["left"] += 1
            return
        if len(elsewhere) == len(copies):
            with (
                image.open("rb") as original,
                atomic.replacing(self._free_name(folder, image)) as copy,
            ):
                shutil.copyfileobj(original, copy)
            self._counts["copied"] += not elsewhere
        for path in elsewhere:
            path.unlink()
            self._forget(path)
        self._counts["moved"] += bool(elsewhere)

    def sort(self, predictions: Predictions) -> None:
        answers = predictions.answers
        for row in predictions.readable.nonzero()[0].tolist():
            own = self._folders[answers.prediction[row]]
            folder = DOUBTFUL_FOLDERS.get(DECISIONS[answers.decision[row]], own)
            for images in predictions.items.photos.values():
                self._place(Path(str(images.items[row])), self._root / folder)

    @property
    def notes(self) -> list[str]:
        copied, moved, left = (
            counted(self._counts[n], "image") for n in ("copied", "moved", "left")
        )
        notes = {
            "moved": f"Moved {moved} that an earlier run had sorted into another folder.",
            "left": f"Left {left} where someone else had put them, although the model disagrees.",
        }
        return [
            f"Copied {copied} into {self._root}.",
            *(notes[n] for n in notes if self._counts[n]),
        ]
