"""From HDR and wide gamuts to the standard colours that the model learnt, for stills and footage alike.

FFmpeg's scaler has such a conversion too. It moves saturated colours by up to 70 levels, and takes
seconds to set up, so the standards' formulas are used here.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ltxchain.base.quoting import quote

# Files name their primaries and transfer curve by the numbers of ITU-T H.273.
_BT709, _BT2020, _DCI_P3, _DISPLAY_P3 = 1, 9, 11, 12
_UNSPECIFIED = 2
_SRGB, _PQ, _HLG = 13, 16, 18

_P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_CORNERS = {  # The x and y of red, green and blue.
    _BT709: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    _BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    _DCI_P3: _P3,
    _DISPLAY_P3: _P3,
}
_D65 = (0.3127, 0.3290)
_WHITE_NITS = 203  # Paper white in HDR, by BT.2408.
_GAMMA = 2.4  # A video display's, by BT.1886.
_KNEE = 0.85  # Of white's light. HDR above this is squeezed into what is left.
_STRIP_PIXELS = 2**16


@dataclass(frozen=True)
class Colours:
    """What a picture's tags say its RGB values mean."""

    primaries: int = _UNSPECIFIED
    transfer: int = _UNSPECIFIED

    @property
    def hdr(self) -> bool:
        return self.transfer in (_PQ, _HLG)

    @property
    def standard(self) -> bool:
        """Standard-definition primaries count, since players show them unconverted."""
        return not self.hdr and self.primaries not in (_BT2020, _DCI_P3, _DISPLAY_P3)


def hdr_warnings(path: Path, colours: Colours) -> Iterator[str]:
    if colours.hdr:
        yield f"{quote(path)} is HDR and is converted to SDR, which flattens highlights; export it as SDR"


def in_standard_colours(pixels: NDArray[Any], colours: Colours) -> NDArray[np.uint8]:
    """RGB or RGBA of 8 or 16 bits, [H, W, channels], as 8-bit SDR with the primaries of BT.709."""
    top = np.iinfo(pixels.dtype).max
    light_of = _light(colours.transfer, top)
    matrix = _to_bt709(colours.primaries if colours.primaries in _CORNERS else _BT2020)
    converted = np.empty(pixels.shape, np.uint8)
    rows = max(1, _STRIP_PIXELS // pixels.shape[1])
    for start in range(0, len(pixels), rows):
        strip = pixels[start : start + rows]
        light = np.maximum(light_of[strip[..., :3]] @ matrix.T, 0)
        light = _rolled_off(light) if colours.hdr else np.minimum(light, 1)
        converted[start : start + rows, :, :3] = np.rint(_signal(light, colours.transfer) * 255)
        converted[start : start + rows, :, 3:] = np.rint(strip[..., 3:] * (255 / top))
    return converted


@cache
def _light(transfer: int, top: int) -> NDArray[np.float32]:
    """For each code from 0 to `top`, the light that it stands for, with white at 1."""
    signal = np.linspace(0, 1, top + 1)
    if transfer == _PQ:
        root = signal ** (32 / 2523)
        nits = 10_000 * (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
        light = nits / _WHITE_NITS
    elif transfer == _HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light = 1_000 * scene**1.2 / _WHITE_NITS  # As on a display of 1,000 nits, channel by channel.
    elif transfer == _SRGB:
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    else:
        light = signal**_GAMMA
    return np.asarray(light, np.float32)


def _signal(light: NDArray[Any], transfer: int) -> NDArray[Any]:
    if transfer == _SRGB:
        return np.asarray(np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055))
    return np.asarray(light ** (1 / _GAMMA))


def _rolled_off(light: NDArray[Any]) -> NDArray[Any]:
    """Bring highlights under white. A pixel's channels are scaled together, which keeps its hue."""
    brightest = np.maximum(np.maximum(light[..., 0], light[..., 1]), np.maximum(light[..., 2], _KNEE))
    excess = (brightest - _KNEE) / (1 - _KNEE)
    return np.asarray(light * ((_KNEE + (1 - _KNEE) * excess / (1 + excess)) / brightest)[..., None])


@cache
def _to_bt709(primaries: int) -> NDArray[np.float32]:
    def to_xyz(code: int) -> NDArray[Any]:
        corners = np.array([(x, y, 1 - x - y) for x, y in _CORNERS[code]]).T
        white = np.array([*_D65, 1 - sum(_D65)]) / _D65[1]
        return np.asarray(corners * np.linalg.solve(corners, white))

    return np.asarray(np.linalg.solve(to_xyz(_BT709), to_xyz(primaries)), np.float32)
