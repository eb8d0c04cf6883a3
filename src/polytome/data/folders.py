"""Finding images, their classes, and Parquet files in folders."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from polytome.errors import InputError, listed

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .tif .tiff .bmp .gif .ppm .pgm .avif .heic .heif".split()  # noqa: SIM905
)
PARQUET_SUFFIXES = frozenset((".parquet", ".pq"))
DOUBTFUL_FOLDERS = {"unsure": "_unsure", "unknown": "_unknown"}
_SPLITS = ("train", "test", "val", "valid", "validation")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "__pycache__")


def is_image_input(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in IMAGE_SUFFIXES
    # A table beside photos does not make them any less the data.
    return next(_walk(path, IMAGE_SUFFIXES), None) is not None or not find_parquet(path)


def _hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def _walk(root: Path, suffixes: Collection[str], skip: Path | None = None) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    visited = {skip.resolve()} if skip else set()
    for folder, children, names in os.walk(root, followlinks=True, onerror=refuse):
        # A link can lead back to a folder that was already walked.
        if (real := Path(folder).resolve()) in visited:
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(name for name in children if not _hidden(name))
        paths = (Path(folder, name) for name in sorted(names) if not _hidden(name))
        yield from (path for path in paths if path.suffix.lower() in suffixes)


def find_images(root: Path, skip: Path | None = None) -> list[Path]:
    """Every image under `root`, in a fixed order, without hidden names or the folder `skip`."""
    if not root.exists():
        raise InputError(f"There is no file or folder at {root}.")
    return list(_walk(root, IMAGE_SUFFIXES, skip)) if root.is_dir() else [root]


def find_parquet(root: Path) -> list[Path]:
    """The Parquet files under `root`, with part-2 before part-10, and without Spark's own."""

    def natural(path: Path) -> list[str]:
        return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]

    def is_data(path: Path) -> bool:
        return not any(p.startswith("_") and "=" not in p for p in path.relative_to(root).parts)

    return sorted(filter(is_data, _walk(root, PARQUET_SUFFIXES)), key=natural)


@dataclass(frozen=True)
class LabelledImages:
    paths: list[Path] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """Each path relative to the folder that was given."""
    labels: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    """The class's subfolder that holds the image, or blank."""
    notes: list[str] = field(default_factory=list)


def _subfolders(root: Path) -> list[Path]:
    return sorted(path for path in root.iterdir() if path.is_dir() and not _hidden(path.name))


def _split_folder(root: Path, training: bool, notes: list[str]) -> Path:
    # A folder named `test` or `valid` that holds only images is a class, and not a split.
    splits = {
        p.name.lower(): p for p in _subfolders(root) if p.name.lower() in _SPLITS and _subfolders(p)
    }
    others = [path.name for path in _subfolders(root) if path not in splits.values()]
    if not splits or (len(splits) == 1 and "train" not in splits and others):
        return root
    wanted = _SPLITS[:1] if training else _SPLITS[1:] + _SPLITS[:1]
    if (chosen := next((splits[name] for name in wanted if name in splits), None)) is None:
        raise InputError(f"{root} holds {listed(splits)} but no 'train'. Name the folder to use.")
    if unused := [path.name for path in _subfolders(root) if path != chosen]:
        advice = ": keep them for evaluate and calibrate" if training else ""
        notes.append(f"Only {chosen} is read. Left alone are {listed(unused)}{advice}.")
    return chosen


def find_labelled(roots: Sequence[Path], training: bool) -> LabelledImages:
    """Images in class folders. Classes of one name join across `roots`."""
    found = LabelledImages()
    for given in roots:
        if not given.is_dir():
            raise InputError(
                f"{given} is not a folder. Give a folder with a folder for each class."
            )
        root, before = _split_folder(given, training, found.notes), len(found.paths)
        for folder in _subfolders(root):
            if folder.name in DOUBTFUL_FOLDERS.values():
                found.notes.append(f"{folder} is not a class, and is left out.")
                continue
            for path in find_images(folder):
                inner = path.relative_to(folder).parts
                found.paths.append(path)
                found.names.append(str(path if len(roots) > 1 else path.relative_to(given)))
                found.labels.append(unicodedata.normalize("NFC", folder.name))
                found.groups.append(str(folder / inner[0]) if len(inner) > 1 else "")
        if len(found.paths) == before:
            raise InputError(
                f"{root} has no class folders with images. Put each class's images in a folder "
                "named after it, such as lemon/ and lime/. To label a pile of photos, run "
                "`polytome label FOLDER -o labels.csv`."
            )
        if loose := [
            p.name
            for p in root.iterdir()
            if p.suffix.lower() in IMAGE_SUFFIXES and not _hidden(p.name)
        ]:
            found.notes.append(f"Images in no class folder are left out: {listed(sorted(loose))}.")
    return found
