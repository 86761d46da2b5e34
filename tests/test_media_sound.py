import tracemalloc
import wave
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ltxchain.errors import InputError, LtxchainWarning
from ltxchain.media.sound import SampleQueue, delivery_rate, read_sound, sound_seconds
from tests.media_files import numbered, pitch, tone, write_clip, write_sound


def whole(path, rate=48_000):
    return np.hstack(list(read_sound(path, rate)))


@pytest.mark.parametrize(
    ("name", "rate", "channels", "delivered"),
    [
        ("a.wav", 8_000, 1, 48_000),
        ("a.flac", 44_100, 2, 44_100),
        ("a.wav", 48_000, 6, 48_000),
        ("a.flac", 96_000, 8, 96_000),
        ("a.mp3", 44_100, 2, 44_100),
        ("a.m4a", 44_100, 1, 44_100),
        ("a.opus", 48_000, 2, 48_000),
        ("a.aiff", 22_050, 2, 48_000),
    ],
)
def test_any_rate_and_layout_keeps_its_pitch_and_length(tmp_path, name, rate, channels, delivered):
    path = write_sound(tmp_path / name, tone(440, 1, rate, channels), rate)
    samples = whole(path, 16_000)
    assert (samples.shape, samples.dtype) == ((2, 16_000), np.float32)
    assert pitch(samples, 16_000) == 440
    assert sound_seconds(path) == 1
    assert delivery_rate(path) == delivered


def test_mono_keeps_its_level_and_stereo_its_sides(tmp_path):
    assert_allclose(whole(write_sound(tmp_path / "a.wav", tone(440, 0.1, channels=1))), tone(440, 0.1), atol=1e-4)
    sides = np.vstack([tone(440, 0.1, channels=1), tone(880, 0.1, channels=1)])
    assert_allclose(whole(write_sound(tmp_path / "b.wav", sides)), sides, atol=1e-4)


def test_surround_keeps_its_centre_and_does_not_clip(tmp_path):
    centre = tone(440, 0.1, channels=6) * np.eye(6)[2, :, None]
    assert whole(write_sound(tmp_path / "a.wav", centre)).max(axis=1).min() > 0.1
    assert whole(write_sound(tmp_path / "b.wav", 1.98 * tone(440, 0.1, channels=6))).max() <= 1


@pytest.mark.parametrize("channels", [1, 2, 3, 6, 10])
def test_a_wav_file_that_does_not_name_its_channels(tmp_path, channels):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((channels, 2, 8_000, 0, "NONE", ""))
        file.writeframes((tone(440, 1, 8_000, channels).T * 2**15).astype("<i2").tobytes())
    assert pitch(whole(tmp_path / "a.wav"), 48_000) == 440


def test_high_frequencies_survive(tmp_path):
    path = write_sound(tmp_path / "a.flac", tone(12_000, 0.5, 44_100), 44_100)
    assert_allclose(whole(path, delivery_rate(path)), tone(12_000, 0.5, 44_100), atol=1e-4)


def test_a_video_can_be_the_sound(tmp_path):
    path = write_clip(tmp_path / "a:b.mp4", numbered(24), sound=tone(660, 1))
    assert (pitch(whole(path), 48_000), sound_seconds(path)) == (660, 1)


def test_joined_files_are_measured_by_decoding_and_may_change_format(tmp_path):
    parts = [
        write_sound(tmp_path / f"{rate}.aac", tone(440, 1, rate, channels), rate).read_bytes()
        for rate, channels in [(48_000, 2), (16_000, 1)]
    ]
    path = tmp_path / "joined.aac"
    path.write_bytes(b"".join(parts))
    assert sound_seconds(path) == Fraction(48 * 1024, 48_000) + Fraction(17 * 1024, 16_000)
    assert whole(path).shape[1] == sound_seconds(path) * 48_000
    assert pitch(whole(path)[:, -24_000:], 48_000) == 440


def test_a_cut_off_file_gives_what_it_has_with_a_warning(tmp_path):
    path = write_sound(tmp_path / "a.flac", tone(440, 2))
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.warns(LtxchainWarning, match="damaged"):
        assert 1 < sound_seconds(path) < 2


def test_reading_is_streamed(tmp_path):
    path = write_sound(tmp_path / "a.wav", tone(440, 30, 8_000, 1), 8_000)
    tracemalloc.start()
    count = sum(piece.shape[1] for piece in read_sound(path, 48_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 30 * 48_000
    assert peak < count * 8 / 5


def test_files_without_usable_sound_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"mute\.mp4' has no sound"):
        sound_seconds(write_clip(tmp_path / "mute.mp4", numbered(2)))
    with pytest.raises(InputError, match="not numbers"):
        whole(write_sound(tmp_path / "nan.wav", tone(440, 0.1) * np.nan, codec="pcm_f32le"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.wav", "ffconcat version 1.0\nfile real.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.mp3\n#EXT-X-ENDLIST\n"),
        ("words.mp3", "not a song"),
    ],
)
def test_a_playlist_is_not_followed(tmp_path, name, text):
    write_sound(tmp_path / "real.mp3", tone(440, 1))
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}' cannot be read"):
        sound_seconds(tmp_path / name)


def test_the_queue_regroups_pieces_and_ends_in_silence():
    samples = np.arange(1, 21, dtype=np.float32).reshape(2, 10)
    queue = SampleQueue(np.split(samples, [3, 3, 4], axis=1))
    taken = [queue.take(n) for n in (2, 0, 5, 6, 1)]
    assert [piece.shape[1] for piece in taken] == [2, 0, 5, 6, 1]
    assert np.array_equal(np.hstack(taken), np.pad(samples, ((0, 0), (0, 4))))
