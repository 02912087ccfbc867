"""From any kind of pixel to RGB in which what the picture shows can be seen."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageFilter
from PIL.ExifTags import Base

_BAND_PIXELS = 2**20
_GROUNDS = (255, 0, 128)
_LEAST_CONTRAST = 48
_HIDDEN_SHARE = 0.02
# Beyond this, a float marks a place without data.
_LARGEST_SAMPLE = 1e30


def in_rgb(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """It is converted and scaled in bands, so that no second copy of the whole is made."""
    # Of 16-bit colour Pillow keeps the high bytes, which are dark if fewer bits were used.
    is_cut = any(";16" in str(tile.args) for tile in getattr(image, "tile", ())) and image.mode == "RGB"
    image.load()
    is_deep = image.mode.startswith(("I", "F"))
    mode = "L" if is_deep else "RGBA" if image.has_transparency_data else "RGB"
    bands = _stretched(image) if is_deep else (band.convert(mode) for band in _bands(image))
    narrow, top = Image.new(mode, (size[0], image.height)), 0
    for band in bands:
        narrow.paste(band.resize((size[0], band.height), reducing_gap=2), (0, top))
        top += band.height
    small = narrow.resize(size, reducing_gap=2)
    if mode == "RGBA":
        ground = Image.new("RGB", size, (_ground(small),) * 3)
        ground.paste(small, mask=small)
        return ground
    if is_cut and 0 < (brightest := int(np.asarray(small).max())) < 64:
        return small.point(lambda shade: shade * 255 // brightest)
    return small.convert("RGB")


def _bands(image: Image.Image) -> Iterator[Image.Image]:
    rows = _BAND_PIXELS // image.width
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height)))


def _stretched(image: Image.Image) -> Iterator[Image.Image]:
    """Grey of more than 8 bits, from its darkest to its brightest: few files use their type's whole range."""
    tags = getattr(image, "tag_v2", {})
    is_unsigned = image.mode == "I" and image.format == "TIFF" and tags.get(Base.SampleFormat, (1,))[0] == 1

    def samples() -> Iterator[NDArray[Any]]:
        for band in map(np.asarray, _bands(image)):
            yield (band.view(np.uint32) if is_unsigned else band).astype(np.float64)

    low, high = np.inf, -np.inf
    for band in samples():
        known = np.abs(band) < _LARGEST_SAMPLE
        low, high = band.min(initial=low, where=known), band.max(initial=high, where=known)
    if low >= high:
        low, high = 0, 1 if image.mode == "F" else 2**16 - 1
    if tags.get(Base.PhotometricInterpretation) == 0:
        low, high = high, low
    for band in samples():
        shades = np.nan_to_num((band - low) / (high - low)).clip(0, 1)
        yield Image.fromarray(np.rint(255 * shades).astype(np.uint8))


def _ground(image: Image.Image) -> int:
    """White, or else black or grey: the first against which the edges of what is opaque stand out."""
    alpha = image.getchannel("A")
    least = max(shade for shade, count in enumerate(alpha.histogram()) if count) // 2
    opaque = alpha.point(lambda shade: 255 * (shade > least))
    edges = ImageChops.subtract(opaque, opaque.filter(ImageFilter.BoxBlur(1)))
    counts = image.convert("L").histogram(edges)

    def hidden(ground: int) -> float:
        near = sum(counts[max(0, ground - _LEAST_CONTRAST) : ground + _LEAST_CONTRAST])
        return max(near, _HIDDEN_SHARE * sum(counts))

    return min(_GROUNDS, key=hidden)
