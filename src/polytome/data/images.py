"""Image files and arrays to upright RGB pixels of one size."""

import collections
import io
import os
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageOps

from polytome import limits
from polytome.errors import InputError, LimitError

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
_DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError)
_MOST_THREADS = 8
"""Bounds memory: a large PNG must be decoded whole."""


@dataclass(frozen=True)
class ImageFormat:
    size: int
    resize: Literal["crop", "stretch"]

    @property
    def rule(self) -> str:
        how = (
            "The centre square is cut out" if self.resize == "crop" else "The whole frame is taken"
        )
        return (
            f"{how} and resized to {self.size} x {self.size} (bicubic). Channels are in RGB order."
        )


@dataclass(frozen=True)
class Upload:
    """An image file that is held in memory."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return repr(self.name)


def _open(item: Path | Upload) -> Image.Image:
    if isinstance(item, Path) and item.exists() and not item.is_file():
        raise InputError("it is not a regular file")
    try:
        image = Image.open(
            item if isinstance(item, Path) else io.BytesIO(item.content), formats=_FORMATS
        )
    except Image.DecompressionBombError:
        raise LimitError(f"its pixels are past the limit of {limits.IMAGE_PIXELS:,}") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"it is not one of {', '.join(_FORMATS)}, or is damaged") from None
    if (pixels := image.width * image.height) > limits.IMAGE_PIXELS:
        image.close()
        limits.refuse_past(limits.IMAGE_PIXELS, pixels, "pixels", "Shrink the image")
    return image


def _as_rgb(image: Image.Image) -> Image.Image:
    """As a viewer shows it: deep pixels are scaled, and transparency is laid on white."""
    key = image.info.get("transparency")
    if image.mode.startswith(("I", "F")):
        deep = np.asarray(image)
        levels = deep * np.float32(255 if image.mode == "F" and deep.max() <= 1 else 1 / 257)
        levels[deep == key] = 255
        image = Image.fromarray(np.nan_to_num(levels).round().clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        if isinstance(key, tuple) and max(key) > 255:
            image.info["transparency"] = tuple(channel >> 8 for channel in key)
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _resized(image: Image.Image, form: ImageFormat) -> np.ndarray:
    size = (form.size, form.size)
    resize = ImageOps.fit if form.resize == "crop" else Image.Image.resize
    return np.asarray(resize(image, size, Image.Resampling.BICUBIC))


def read_image(item: Path | Upload | np.ndarray, form: ImageFormat) -> np.ndarray:
    """(size, size, 3) uint8, from a file or from a grey or RGB array."""
    if isinstance(item, np.ndarray):
        return _resized(Image.fromarray(item).convert("RGB"), form)
    try:
        with _open(item) as image:
            # A JPEG can be decoded at an eighth of its size. Twice the need keeps the result alike.
            image.draft(None, (2 * form.size, 2 * form.size))
            return _resized(_as_rgb(ImageOps.exif_transpose(image)), form)
    except _DECODER_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        kind = LimitError if isinstance(error, LimitError) else InputError
        raise kind(f"Cannot read {item}: {reason}.") from error


@dataclass(frozen=True)
class Decoded:
    """A batch. An image that cannot be read is black here, and has its reason in `problems`."""

    pixels: np.ndarray
    problems: dict[int, str]


def readable_mask(n_images: int, problems: Collection[int]) -> np.ndarray:
    readable = np.ones(n_images, bool)
    readable[list(problems)] = False
    return readable


@dataclass(frozen=True)
class Images:
    items: Sequence[Path | Upload | np.ndarray] | np.ndarray

    def __len__(self) -> int:
        return len(self.items)

    def take(self, rows: np.ndarray | slice) -> "Images":
        if isinstance(rows, slice):
            return Images(self.items[rows])
        if isinstance(self.items, np.ndarray):
            return Images(self.items[rows])
        return Images([self.items[row] for row in rows])

    def in_memory(self) -> "Images":
        """With the files' bytes in place of their paths, for a machine that cannot see them."""

        def loaded(item: Path | Upload | np.ndarray) -> Path | Upload | np.ndarray:
            readable = isinstance(item, Path) and item.is_file() and os.access(item, os.R_OK)
            return Upload(str(item), item.read_bytes()) if readable else item  # type: ignore[union-attr]

        return self if isinstance(self.items, np.ndarray) else Images([*map(loaded, self.items)])

    def stamps(self) -> list[Any]:
        """Values that change when an image does."""

        def stamp(item: Any) -> Any:
            if not (isinstance(item, Path) and item.is_file()):
                return item
            return str(item.resolve()), item.stat().st_size, item.stat().st_mtime_ns

        return [stamp(item) for item in self.items]

    def typical_side(self) -> int:
        """The median longer side, from the headers of a few images."""
        sides = []
        for item in self.items[:: max(1, len(self) // 64)]:
            if isinstance(item, np.ndarray):
                sides.append(max(item.shape[:2]))
                continue
            try:
                with _open(item) as image:
                    sides.append(max(image.size))
            except _DECODER_ERRORS:
                continue  # Named when it is decoded.
        if not sides:
            read_image(self.items[0], ImageFormat(8, "crop"))
        return int(np.median(sides))

    def decoded(self, form: ImageFormat, batch_size: int) -> Iterator[Decoded]:
        """At least one batch. The next is decoded in threads while the caller uses this one."""
        shape, starts = (form.size, form.size, 3), range(0, max(len(self), 1), batch_size)
        if isinstance(self.items, np.ndarray) and self.items.shape[1:3] == shape[:2]:
            for start in starts:
                block = self.items[start : start + batch_size]
                yield Decoded(block if block.ndim == 4 else np.repeat(block[..., None], 3, 3), {})
            return
        with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
            queue: collections.deque[list[Any]] = collections.deque()
            for start in starts:
                items = self.items[start : start + batch_size]
                queue.append([pool.submit(read_image, item, form) for item in items])
                if start:
                    yield _gathered(queue.popleft(), shape)
            yield _gathered(queue.popleft(), shape)


def _gathered(futures: list[Any], shape: tuple[int, ...]) -> Decoded:
    batch = Decoded(np.zeros((len(futures), *shape), np.uint8), {})
    for position, future in enumerate(futures):
        try:
            batch.pixels[position] = future.result()
        except InputError as error:
            batch.problems[position] = str(error)
    return batch


def _checked_pixels(array: np.ndarray, leading: int) -> np.ndarray:
    if array.ndim == leading + 3 and array.shape[-1] == 1:
        array = array[..., 0]
    shape = array.shape[leading:]
    if not (len(shape) == 2 or (len(shape) == 3 and shape[2] == 3)) or 0 in shape:
        raise InputError(
            f"Each image must be (height, width) or (height, width, 3), and not {shape}."
        )
    if array.dtype != np.uint8:
        raise InputError(
            f"Pixels must be uint8 from 0 to 255, not {array.dtype}. For values from 0 to 1, "
            "pass (X * 255).round().astype('uint8')."
        )
    limits.refuse_past(limits.IMAGE_PIXELS, shape[0] * shape[1], "Pixels", "Shrink the image.")
    return array


def as_images(X: Any) -> Images:
    """From paths, arrays or Pillow images, or one uint8 array of them all."""
    if isinstance(X, Images):
        return X
    if isinstance(X, str | os.PathLike | Image.Image):
        raise InputError("X must be a list of images. For one image, pass [image].")
    if isinstance(X, np.ndarray) and X.dtype.kind not in "OU":
        if X.ndim == 3 and X.shape[2] == 3:
            raise InputError(f"X, of shape {X.shape}, looks like one RGB image. Pass [image].")
        return Images(_checked_pixels(X, 1))
    items: list[Path | np.ndarray] = []
    for item in X:
        if isinstance(item, str | os.PathLike):
            items.append(Path(item))
        elif isinstance(item, Image.Image):
            items.append(np.asarray(_as_rgb(ImageOps.exif_transpose(item))))
        else:
            items.append(_checked_pixels(np.asarray(item), 0))
    return Images(items)
