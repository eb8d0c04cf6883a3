"""Opening an image file, whatever its format."""

import contextlib
import io
import struct
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from PIL import ExifTags, Image

from polytome import limits
from polytome.errors import InputError, LimitError

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error)


@dataclass(frozen=True)
class Upload:
    """An image file that is held in memory."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return repr(self.name)


def _jpeg_without_resolution(source: Path | BinaryIO) -> Image.Image:
    """Pillow takes a JPEG whose EXIF resolution is mistyped for no image at all."""
    from PIL.JpegImagePlugin import JpegImageFile

    class Jpeg(JpegImageFile):
        def _read_dpi_from_exif(self) -> None:
            pass

    return Jpeg(source)


def _tiff_without_resolution(source: Path | BinaryIO) -> Image.Image:
    """Pillow does the same with a TIFF."""
    from PIL.TiffImagePlugin import X_RESOLUTION, Y_RESOLUTION, TiffImageFile

    class Tiff(TiffImageFile):
        def _setup(self) -> None:
            for tag in {X_RESOLUTION, Y_RESOLUTION} & {*self.tag_v2}:
                del self.tag_v2[tag]
            super()._setup()

    return Tiff(source)


def _heic(source: Path | BinaryIO) -> Image.Image:
    # Loaded only when needed, and not registered, so that the host's Pillow stays as it was.
    from pillow_heif import HeifImageFile

    return HeifImageFile(source)


def _opened(item: Path | Upload) -> Image.Image:
    usual = partial(Image.open, formats=_FORMATS)
    for opener in (usual, _jpeg_without_resolution, _tiff_without_resolution, _heic):
        with contextlib.suppress(Image.UnidentifiedImageError, SyntaxError):
            return opener(item if isinstance(item, Path) else io.BytesIO(item.content))
    raise InputError(f"it is not one of {', '.join(_FORMATS)}, HEIC, or is damaged")


def _forget_side_tags(tiff: Any) -> None:
    """Pillow parses these as a TIFF loads, and fails if one is mistyped."""
    with contextlib.suppress(*DECODER_ERRORS):
        tiff.getexif()  # Takes the orientation from XMP, if only that has one.
    tiff.info.pop("xmp", None)
    tiff.tag_v2.pop(ExifTags.Base.XMLPacket, None)
    for tag in {*ExifTags.IFD} & {*tiff.getexif()}:
        del tiff.getexif()[tag]


def open_image(item: Path | Upload) -> Image.Image:
    """Reads only the header. An error's text ends a sentence that names the file."""
    if isinstance(item, Path) and item.exists() and not item.is_file():
        raise InputError("it is not a regular file")
    try:
        image = _opened(item)
    except Image.DecompressionBombError:
        raise LimitError(f"its pixels are past the limit of {limits.IMAGE_PIXELS:,}") from None
    if (pixels := image.width * image.height) > limits.IMAGE_PIXELS:
        image.close()
        limits.refuse_past(limits.IMAGE_PIXELS, pixels, "pixels", "Shrink the image")
    if image.format == "TIFF":
        _forget_side_tags(image)
    return image
