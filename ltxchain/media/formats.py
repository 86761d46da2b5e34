"""The kinds of file that ltxchain writes, by suffix."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote

KEYFRAME_INTERVAL = 120  # frames, where frames depend on each other

_BT709 = {"colorspace": "bt709", "color_primaries": "bt709", "color_trc": "bt709", "color_range": "tv"}


@dataclass(frozen=True)
class PictureCodec:
    """Stored pieces are keyed by all of this, so changing it makes users decode their films again."""

    encoder: str
    pixel_format: str
    options: Mapping[str, str]
    reordering: int = 0  # the most frames by which decoding runs ahead of showing

    @property
    def identity(self) -> str:
        """With the library's version, since pieces from two encoders may have headers that do not go together."""
        settings = self.encoder, self.pixel_format, sorted(self.options.items())
        return f"{settings} {av.__version__} {av.library_versions['libavcodec']}"


@dataclass(frozen=True)
class SoundCodec:
    encoder: str
    sample_format: str  # "s32" holds 24 bits
    options: Mapping[str, str] = field(default_factory=dict)
    rates: tuple[int, ...] = (44_100, 48_000, 88_200, 96_000)

    def rate_for(self, wanted: int) -> int:
        return wanted if wanted in self.rates else 48_000


@dataclass(frozen=True)
class Format:
    description: str
    muxer: str
    picture: PictureCodec
    sound: SoundCodec | None
    piece_suffix: str  # the format in which its pieces are stored
    browser_type: str | None = None  # None where browsers cannot show it
    most_fps: int | None = None
    subtitles: str | None = None  # their codec, where the format has a track for them

    @property
    def encoders(self) -> list[str]:
        return [codec.encoder for codec in (self.picture, self.sound) if codec]


PCM = SoundCodec("pcm_s24le", "s32")

FORMATS = {
    ".mp4": Format(
        "H.264",
        "mp4",
        PictureCodec(
            "libx264",
            "yuv420p",
            {
                "crf": "17",
                "preset": "veryfast",
                "g": str(KEYFRAME_INTERVAL),
                # Without the first, the bytes differ from run to run at some sizes, on a processor with AVX-512.
                # The second gives every piece the same headers, so that one set serves the joined file.
                "x264-params": "cpu-independent=1:stitchable=1",
                **_BT709,
            },
            reordering=2,
        ),
        # Low-pass at 20 kHz, and code noise as it is rather than imitate it. Not every player takes a higher rate.
        SoundCodec("aac", "flt", {"b": "256000", "cutoff": "20000", "aac_pns": "0"}, (44_100, 48_000)),
        piece_suffix=".mp4",
        browser_type="video/mp4",
        subtitles="mov_text",
    ),
    ".mkv": Format(
        "lossless",
        "matroska",
        PictureCodec("ffv1", "bgr0", {"level": "3", "g": "1"}),
        SoundCodec("flac", "s32"),
        piece_suffix=".mkv",
        subtitles="subrip",
    ),
    ".mov": Format(
        "ProRes",
        "mov",
        PictureCodec("prores_ks", "yuv422p10le", {"profile": "hq", "vendor": "apl0", **_BT709}),
        PCM,
        piece_suffix=".mov",
        subtitles="mov_text",
    ),
    ".webm": Format(
        "VP9",
        "webm",
        PictureCodec(
            "libvpx-vp9",
            "yuv420p",
            {"crf": "20", "b": "0", "cpu-used": "4", "row-mt": "1", "g": str(KEYFRAME_INTERVAL), **_BT709},
        ),
        SoundCodec("libopus", "flt", {"b": "192000"}, (48_000,)),
        piece_suffix=".webm",
        browser_type="video/webm",
        subtitles="webvtt",
    ),
    ".gif": Format(
        "no sound",
        "gif",
        # Each frame is whole, since the encoder's differences between frames take no account of their palettes.
        PictureCodec("gif", "pal8", {"global_palette": "0", "gifflags": "0"}),
        None,
        piece_suffix=".mkv",
        browser_type="image/gif",
        # A GIF counts in hundredths of a second, and browsers hold a frame of one hundredth for ten.
        most_fps=50,
    ),
}


def format_of(path: Path) -> Format:
    return FORMATS[path.suffix.lower()]


def check_format(path: Path, fps: Fraction) -> None:
    """Refuse an output whose format cannot hold this frame rate."""
    most = format_of(path).most_fps
    if most is not None and fps > most:
        raise InputError(
            f"output {quote(path)} cannot play at {float(fps):.5g} fps, since a {path.suffix.lower()} holds at most "
            f"{most}; lower fps, or write an .mp4",
            "output",
        )
