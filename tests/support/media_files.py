"""Makers of small, real images, clips and sounds. They use PyAV and Pillow alone, never ltxchain."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)

# Skin, brick, sky, grass, gold and white, and their 8-bit RGB codes in other standards, as zimg gives them.
SWATCHES = [(200, 140, 110), (150, 60, 40), (70, 130, 200), (60, 140, 60), (230, 200, 40), (255, 255, 255)]
CODED_SWATCHES = {  # by the H.273 numbers of the primaries and the transfer curve
    (9, 16): [(126, 113, 100), (106, 76, 58), (95, 106, 131), (91, 110, 76), (138, 133, 84), (148, 148, 148)],
    (9, 18): [(155, 129, 103), (113, 64, 42), (93, 114, 163), (87, 121, 65), (174, 167, 76), (191, 191, 191)],
    (9, 1): [(180, 145, 115), (127, 72, 48), (105, 128, 194), (97, 136, 73), (216, 201, 85), (255, 255, 255)],
    (12, 1): [(191, 143, 115), (140, 66, 47), (85, 129, 195), (83, 138, 71), (225, 201, 81), (255, 255, 255)],
}


def flat(colour, size=(64, 48)) -> np.ndarray:
    return np.full((size[1], size[0], len(colour)), colour, np.uint8)


def quadrants(size=(64, 48)) -> np.ndarray:
    """Red and green above blue and yellow, which no turn or mirror leaves the same."""
    tiles = np.array([[RED, GREEN], [BLUE, YELLOW]], np.uint8)
    return tiles.repeat(size[1] // 2, 0).repeat(size[0] // 2, 1)


def swatches(colours) -> np.ndarray:
    """A row of 16x16 squares."""
    return np.array([colours], np.uint8).repeat(16, 0).repeat(16, 1)


def corners(pixels: np.ndarray) -> np.ndarray:
    """The colour in the middle of each quadrant: [2, 2, 3]."""
    height, width, _ = pixels.shape
    return pixels[height // 4 :: height // 2, width // 4 :: width // 2].astype(int)


def numbered(count: int, size=(64, 48)) -> np.ndarray:
    """Frames that spell their own number in 16 black and white bars, which survive compression."""
    bits = (np.arange(count)[:, None] >> (np.arange(size[0]) * 16 // size[0])) & 1
    return np.broadcast_to(bits[:, None, :, None] * 255, (count, size[1], size[0], 3)).astype(np.uint8)


def numbers(frames: np.ndarray) -> list[int]:
    """Read back what `numbered` spelt."""
    columns = (2 * np.arange(16) + 1) * frames.shape[2] // 32
    return ((frames[:, frames.shape[1] // 2, columns, 1] > 127) @ (1 << np.arange(16))).tolist()


def tone(hertz: float, seconds: float, rate: int = 48_000, channels: int = 2) -> np.ndarray:
    """A sine at half of full scale: [channels, n]."""
    wave = 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)
    return np.tile(wave.astype(np.float32), (channels, 1))


def pitch(samples: np.ndarray, rate: int) -> float:
    """The strongest frequency in the first channel."""
    return np.abs(np.fft.rfft(samples[0])).argmax() * rate / samples.shape[1]


def write_image(path: Path, pixels: np.ndarray, **options) -> Path:
    Image.fromarray(pixels).save(path, **options)
    return path


def write_sound(path: Path, samples: np.ndarray, rate: int = 48_000, codec: str | None = None, **options: str) -> Path:
    """Samples are [channels, n]. The suffix picks the container, and the codec unless one is named."""
    with av.open(f"file:{path}", "w", container_options=options) as container:
        stream = container.add_stream(codec or container.default_audio_codec, rate, layout=_layout(samples))
        _mux_sound(container, stream, samples, Fraction(0))
    return path


def write_tracks(path: Path, tracks, codec: str = "flac", frames: int = 0, default: int | None = None) -> Path:
    """Several sound tracks at 48 kHz, each a list of (start in seconds, samples), beside `frames` at 24 fps."""
    with av.open(f"file:{path}", "w") as container:
        if frames:
            video = container.add_stream("mpeg2video", 24, width=64, height=48)
        streams = [container.add_stream(codec, 48_000, layout="stereo") for _ in tracks]
        for number, stream in enumerate(streams):
            stream.metadata["title"] = f"take {number + 1}"
            stream.bit_rate = 64_000 * (number + 1)
            if number == default:
                stream.disposition = av.stream.Disposition.default
        for number, pixels in enumerate(numbered(frames)):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = number
            container.mux(video.encode(frame))
        if frames:
            container.mux(video.encode(None))
        for stream, pieces in zip(streams, tracks, strict=True):
            for start, samples in pieces:
                _mux_sound(container, stream, samples, start, flush=False)
            container.mux(stream.encode(None))
    return path


def write_clip(
    path: Path,
    frames: np.ndarray,
    fps: Fraction | int = 24,
    *,
    sound: np.ndarray | None = None,
    rate: int = 48_000,
    sound_start: Fraction = Fraction(0),
    ticks: Sequence[int] | None = None,
    codec: str = "libx264",
    sound_codec: str = "aac",
    pixel_format: str = "yuv420p",
    matrix: str = "ITU601",
    options: dict[str, str] | None = None,
    rotation: tuple[int, bool] | None = None,
    pixel_aspect: Fraction | None = None,
) -> Path:
    """Write RGB or RGBA frames. `ticks` are their times in units of 1 / fps, for a variable rate.

    `matrix` converts the colours without tagging them; tags go in `options`. `rotation` is in degrees
    anticlockwise, with whether a left-to-right mirror follows.
    """
    with av.open(f"file:{path}", "w") as container:
        speed = {"preset": "veryfast", "crf": "12", "g": "12"} if codec == "libx264" else {}
        video = container.add_stream(codec, fps, speed | (options or {}))
        video.height, video.width = frames.shape[1:3]
        video.pix_fmt, video.thread_count = pixel_format, 1
        if rotation:
            video.set_display_rotation(rotation[0], hflip=rotation[1])
        if pixel_aspect:
            video.codec_context.sample_aspect_ratio = pixel_aspect
        if sound is not None:
            audio = container.add_stream(sound_codec, rate, layout=_layout(sound))
            _mux_sound(container, audio, sound, sound_start)
        converter = av.video.reformatter.VideoReformatter()
        full_range = "yuv" not in pixel_format or (options or {}).get("color_range") == "pc"
        for tick, pixels in zip(ticks or range(len(frames)), frames, strict=True):
            frame = converter.reformat(
                av.VideoFrame.from_ndarray(pixels, "rgb24" if pixels.shape[2] == 3 else "rgba"),
                format=pixel_format,
                dst_colorspace=matrix if "yuv" in pixel_format else None,
                dst_color_range="JPEG" if full_range else "MPEG",
                threads=1,
            )
            frame.pts, frame.time_base = tick, 1 / Fraction(fps)
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
    return path


def _layout(samples: np.ndarray) -> str:
    return {1: "mono", 2: "stereo", 4: "quad", 6: "5.1", 8: "7.1"}[len(samples)]


def _mux_sound(container, stream, samples: np.ndarray, start: Fraction, flush: bool = True) -> None:
    for offset in range(0, samples.shape[1], 4096):
        piece = samples[:, offset : offset + 4096].T.reshape(1, -1).astype(np.float32, order="C")
        frame = av.AudioFrame.from_ndarray(piece, "flt", _layout(samples))
        frame.sample_rate, frame.time_base = stream.rate, Fraction(1, stream.rate)
        frame.pts = round(start * stream.rate) + offset
        container.mux(stream.encode(frame))
    if flush:
        container.mux(stream.encode(None))
