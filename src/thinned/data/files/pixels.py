"""One image file as 8-bit pixels, the way a viewer shows it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps

# Pillow recognises these, but cannot decode them itself.
_UNDECODED_FORMATS = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
_USUAL_BITS = (8, 10, 12, 14, 16)
_NEARLY_WHITE = 240


@cache
def readable_suffixes() -> set[str]:
    formats = Image.registered_extensions()
    return {suffix for suffix, name in formats.items() if name in Image.OPEN and name not in _UNDECODED_FORMATS}


def shorter_side(path: Path) -> int:
    with _opened(path) as image:
        return min(image.size)


def used_bits(path: Path) -> int | None:
    """How many bits a 16-bit image uses. None for any other."""
    with _opened(path) as image:
        values = _deep_values(image, path)
    return None if values is None else _bits_to_hold(values[..., :3])


def read_pixels(path: Path, shape: tuple[int, ...], bits: int | None) -> NDArray[np.uint8]:
    """Upright, opaque, scaled so that it just covers the shape, and cropped about its centre.

    A 16-bit image is taken to use `bits` bits; None leaves that to the image's own values.
    """
    channels, height, width = shape
    with _opened(path) as stored:
        stored.draft("RGB", (2 * max(height, width),) * 2)  # JPEG decodes much faster at a reduced size
        values = _deep_values(stored, path)
        image = _opaque(stored if values is None else _shallow(values, bits, stored.info.get("transparency")))
        image = image.convert("L" if channels == 1 else "RGB")
        image.info.clear()  # `exif_transpose` rewrites the other tags, and would fail if any is malformed
        with suppress(Exception):  # a viewer shows a photo whose orientation is unreadable as it is stored
            image.getexif()[ExifTags.Base.Orientation] = stored.getexif().get(ExifTags.Base.Orientation, 1)
            ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(ImageOps.fit(image, (width, height))).reshape(height, width, channels).transpose(2, 0, 1)


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(path) as image:
            yield image
    except Exception as error:  # Pillow's decoders raise all sorts
        raise ValueError(f"cannot read the image {path}: {error}") from None


def _opaque(image: Image.Image) -> Image.Image:
    """On white, or on black if all that is drawn is white."""
    if not image.has_transparency_data:
        return image
    image = image.convert("RGBA")
    pixels = np.asarray(image)
    drawn = pixels[pixels[..., 3] > 0, :3]
    ground = "black" if drawn.size and drawn.min() >= _NEARLY_WHITE else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, ground), image)


def _deep_values(image: ImageFile.ImageFile, path: Path) -> NDArray[np.uint16] | None:
    """A 16-bit image's values, of shape (height, width, channels). None for any other."""
    if image.mode in ("I", "F") and (image.mode, image.format) != ("I", "PPM"):
        _check_scale(image)
    if image.mode.startswith("I"):
        return np.asarray(image).astype(np.uint16)[..., None]
    is_colour = image.format in ("PNG", "TIFF") and image.mode in ("RGB", "RGBA")
    if not (is_colour and _raw_mode(image.tile[0]).startswith(("RGB;16", "RGBA;16"))):
        return None
    # Of 16-bit colour, Pillow keeps the high bytes. Told that the byte order is the other one, it gives the low bytes.
    with Image.open(path) as again:
        again.tile = [_with_other_byte_order(tile) for tile in again.tile]
        return np.asarray(image, np.uint16) << 8 | np.asarray(again)


def _raw_mode(tile: Any) -> str:
    return tile.args if isinstance(tile.args, str) else tile.args[0]


def _with_other_byte_order(tile: Any) -> Any:
    mode = _raw_mode(tile)
    swapped = mode[:-1] + ("L" if mode.endswith("B") else "B")  # the native order, "N", is little-endian too
    return tile._replace(args=swapped if isinstance(tile.args, str) else (swapped, *tile.args[1:]))


def _check_scale(image: Image.Image) -> None:
    """Among signed, 32-bit or float pixels, no value stands for white. They pass if they look like 16 or 8 bits."""
    low, high = cast(tuple[float, float], image.getextrema())
    step = 256 if image.mode == "I" else 1
    if low < 0 or 0 < high <= step or high >= 256 * step:
        raise ValueError(f"its pixels, from {low:g} to {high:g}, have no known scale; save it with 8 or 16 bits")


def _bits_to_hold(values: NDArray[np.uint16]) -> int:
    brightest = int(values.max())
    return next(bits for bits in _USUAL_BITS if brightest < 2**bits)


def _shallow(values: NDArray[np.uint16], bits: int | None, transparent_colour: ArrayLike | None) -> Image.Image:
    """The top 8 of the bits in use. An image that this would leave all black is taken to use fewer."""
    colour, alpha = values[..., :3], values[..., 3:]
    if bits is None or not (colour >> (bits - 8)).any():
        bits = _bits_to_hold(colour)
    planes = [np.minimum(colour >> (bits - 8), 255)]
    if alpha.size:
        planes.append(alpha >> (_bits_to_hold(alpha) - 8))
    elif transparent_colour is not None:
        planes.append(255 * (colour != transparent_colour).any(axis=2, keepdims=True))
    pixels = np.concatenate(planes, axis=2).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
