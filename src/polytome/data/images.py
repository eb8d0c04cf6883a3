"""Image files and arrays to upright RGB pixels of one size."""

import collections
import contextlib
import io
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image, ImageOps

from polytome import limits
from polytome.data.image_files import DECODER_ERRORS, Upload, open_image
from polytome.data.levels import (
    EIGHT_BITS,
    SIXTEEN_BITS,
    Levels,
    Survey,
    learn_levels,
    survey,
    to_eight_bits,
)
from polytome.data.orientation import upright
from polytome.data.regions import Region, region_box
from polytome.errors import InputError, LimitError
from polytome.runtime.cores import core_count

_MOST_THREADS = 8
"""Bounds memory: a large PNG must be decoded whole."""
_HEADERS_SAMPLED = 64


@dataclass(frozen=True)
class ImageFormat:
    size: int
    resize: Literal["crop", "stretch", "contain"]
    """The last keeps the frame's shape, for a person to look at."""
    levels: Levels | None = EIGHT_BITS
    """For frames of floats or of more than 8 bits. Older models have none."""
    region: Region | None = None

    @property
    def rule(self) -> str:
        how = (
            "The centre square is cut out" if self.resize == "crop" else "The whole frame is taken"
        )
        if self.region is not None:
            left, top, right, bottom = (f"{100 * edge:.4g}%" for edge in self.region)
            how = f"The part from {left} to {right} across and {top} to {bottom} down is cut out"
        rule = (
            f"{how} and resized to {self.size} x {self.size} (bicubic). Channels are in RGB order."
        )
        if self.levels is None or self.levels == EIGHT_BITS:
            return rule
        black, white = self.levels
        return (
            f"{rule} Before that, a frame that is not 8-bit is scaled so that {black:.10g} becomes "
            f"0 and {white:.10g} becomes 255, and is clipped and rounded."
        )


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _deep_frame(image: Image.Image) -> np.ndarray:
    """Upright. Transparent pixels are infinite, which is white in any range."""
    frame, tags = np.asarray(upright(image)), getattr(image, "tag_v2", None)
    # Pillow holds an unsigned 32-bit TIFF as signed, so its upper half would be negative.
    if image.mode == "I" and tags and tags.get(ExifTags.Base.SampleFormat, (1,)) == (1,):
        frame = frame.view(np.uint32)
    key = image.info.get("transparency")
    return frame if key is None else np.where(frame == key, np.float32("inf"), frame)


def _as_rgb(image: Image.Image) -> Image.Image:
    """As a viewer shows it: upright, with transparency laid on white."""
    image = upright(image)
    if image.has_transparency_data:
        if isinstance(key := image.info.get("transparency"), tuple) and max(key) > 255:
            image = image.copy()  # It may be the caller's own.
            image.info["transparency"] = tuple(channel >> 8 for channel in key)
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _resized(image: Image.Image, form: ImageFormat) -> np.ndarray:
    size = (form.size, form.size)
    if form.region is not None:
        image = image.crop(region_box(form.region, *image.size))
    ways: Any = {"crop": ImageOps.fit, "stretch": Image.Image.resize, "contain": ImageOps.contain}
    return np.asarray(ways[form.resize](image, size, Image.Resampling.BICUBIC))


def _read_array(array: np.ndarray, form: ImageFormat) -> np.ndarray:
    if array.dtype != np.uint8:
        usual = SIXTEEN_BITS if array.dtype == np.uint16 else EIGHT_BITS
        array = to_eight_bits(array, form.levels or usual)
    if array.shape[:2] == (form.size, form.size) and form.region is None:
        return array if array.ndim == 3 else np.repeat(array[..., None], 3, 2)
    return _resized(Image.fromarray(array).convert("RGB"), form)


def read_image(item: Path | Upload | np.ndarray, form: ImageFormat) -> np.ndarray:
    """(size, size, 3) uint8, from a file or from a grey or RGB array."""
    if isinstance(item, Upload) and not item.content:
        raise InputError(f"There is no photo in {item.name}.")
    try:
        if isinstance(item, np.ndarray):
            return _read_array(item, form)
        with open_image(item) as image:
            # A JPEG can be decoded at an eighth of its size. Twice the need keeps the result alike.
            if form.region is None:
                image.draft(None, (2 * form.size, 2 * form.size))
            if _is_deep(image):
                return _read_array(to_eight_bits(_deep_frame(image), form.levels), form)
            return _resized(_as_rgb(image), form)
    except DECODER_ERRORS as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".\n")
        kind = LimitError if isinstance(error, LimitError) else InputError
        name = "an array of pixels" if isinstance(item, np.ndarray) else item
        raise kind(f"Cannot read {name}: {reason}.") from error


def as_jpeg(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=85)
    return content.getvalue()


def _survey(item: Path | Upload | np.ndarray) -> Survey | None:
    """Of a deep frame. An 8-bit file is read no further than its header."""
    if isinstance(item, np.ndarray):
        return None if item.dtype == np.uint8 else survey(item)
    try:
        with open_image(item) as image:
            return survey(_deep_frame(image)) if _is_deep(image) else None
    except DECODER_ERRORS:
        return None  # Named when it is decoded.


def _decoders() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(_MOST_THREADS, core_count()))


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

    @staticmethod
    def joined(parts: Sequence[Images]) -> Images:
        return parts[0] if len(parts) == 1 else Images([item for p in parts for item in p.items])

    def take(self, rows: np.ndarray | slice) -> Images:
        if isinstance(rows, slice):
            return Images(self.items[rows])
        if isinstance(self.items, np.ndarray):
            return Images(self.items[rows])
        return Images([self.items[row] for row in rows])

    def in_memory(self) -> Images:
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

    def sizes(self, as_shown: bool = False) -> list[tuple[int, int]]:
        """The widths and heights of a few images. `as_shown` decodes them, to turn them upright."""
        sizes: list[tuple[int, int]] = []
        for item in self.items[:: max(1, len(self) // _HEADERS_SAMPLED)]:
            if isinstance(item, np.ndarray):
                sizes.append((item.shape[1], item.shape[0]))
                continue
            # One that cannot be read is named when it is decoded.
            with contextlib.suppress(*DECODER_ERRORS), open_image(item) as image:
                sizes.append((upright(image) if as_shown else image).size)
        if not sizes:
            read_image(self.items[0], ImageFormat(8, "crop"))
        return sizes

    def levels(self) -> Levels:
        """The range of the deep frames' levels, for a model that is trained on these images."""
        if not any(map(_survey, self.items[:: max(1, len(self) // _HEADERS_SAMPLED)])):
            return EIGHT_BITS
        # Every frame, as a sample could miss a rare class that is hotter than the rest.
        with _decoders() as pool:
            each = map if isinstance(self.items, np.ndarray) else pool.map
            return learn_levels([found for found in each(_survey, self.items) if found])

    def decoded(self, form: ImageFormat, batch_size: int) -> Iterator[Decoded]:
        """At least one batch. The next is decoded in threads while the caller uses this one."""
        shape, starts = (form.size, form.size, 3), range(0, max(len(self), 1), batch_size)
        is_whole = form.region is None
        if isinstance(self.items, np.ndarray) and self.items.shape[1:3] == shape[:2] and is_whole:
            for start in starts:
                block = self.items[start : start + batch_size]
                if block.dtype != np.uint8:
                    yield _gathered([partial(read_image, item, form) for item in block], shape)
                else:
                    rgb = block if block.ndim == 4 else np.repeat(block[..., None], 3, 3)
                    yield Decoded(rgb, {})
            return
        with _decoders() as pool:
            queue: collections.deque[list[Any]] = collections.deque()
            for start in starts:
                items = self.items[start : start + batch_size]
                queue.append([pool.submit(read_image, item, form).result for item in items])
                if start:
                    yield _gathered(queue.popleft(), shape)
            yield _gathered(queue.popleft(), shape)


def _gathered(readers: Sequence[Callable[[], np.ndarray]], shape: tuple[int, ...]) -> Decoded:
    batch = Decoded(np.zeros((len(readers), *shape), np.uint8), {})
    for position, read in enumerate(readers):
        try:
            batch.pixels[position] = read()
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
    if array.dtype.kind not in "buif":
        raise InputError(
            f"Pixels must be whole numbers or floats, and these are {array.dtype}. "
            "Convert them with astype('float32')."
        )
    limits.refuse_past(limits.IMAGE_PIXELS, shape[0] * shape[1], "Pixels", "Shrink the image.")
    return array * np.uint8(255) if array.dtype == bool else array


def _from_pillow(image: Image.Image, position: int) -> Upload | np.ndarray:
    if not _is_deep(image):
        return np.asarray(_as_rgb(image))
    # As a file, so that every model reads it just as it would read the file that it came from.
    frame, content = _deep_frame(image), io.BytesIO()
    frame = frame.astype(np.float32) if frame.dtype == np.uint32 else frame
    Image.fromarray(frame).save(content, "TIFF")
    return Upload(f"X[{position}]", content.getvalue())


def as_images(X: Any) -> Images:
    """From paths, arrays or Pillow images, or one array of them all."""
    if isinstance(X, Images):
        return X
    if isinstance(X, str | os.PathLike | Image.Image):
        raise InputError("X must be a list of images. For one image, pass [image].")
    if isinstance(X, np.ndarray) and X.dtype.kind not in "OU":
        if X.ndim == 3 and X.shape[2] == 3:
            raise InputError(f"X, of shape {X.shape}, looks like one RGB image. Pass [image].")
        return Images(_checked_pixels(X, 1))
    items: list[Path | Upload | np.ndarray] = []
    for item in X:
        if isinstance(item, str | os.PathLike):
            items.append(Path(item))
        elif isinstance(item, Image.Image):
            items.append(_from_pillow(item, len(items)))
        else:
            items.append(_checked_pixels(np.asarray(item), 0))
    return Images(items)
