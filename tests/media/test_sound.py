import tracemalloc
import wave
from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ltxchain.base.errors import InputError, LtxchainWarning
from ltxchain.media.corrections import corrections
from ltxchain.media.sound import SampleQueue, delivery_rate, read_sound, sound_seconds
from tests.support.media_files import numbered, pitch, tone, write_clip, write_sound, write_tracks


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
    assert corrections(path, "sound") == ()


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


def onset(samples, rate=48_000):
    return (np.abs(samples[0]) > 0.25).argmax() / rate


@pytest.mark.parametrize(
    ("name", "codec"), [("a.webm", "libopus"), ("a.mka", "flac"), ("a.m4a", "aac"), ("a.ts", "mp2")]
)
@pytest.mark.parametrize("rate", [16_000, 48_000])
def test_a_gap_in_the_timestamps_is_silence(tmp_path, name, codec, rate):
    quiet = np.zeros((2, 48_000))
    path = write_tracks(tmp_path / name, [[(0, quiet), (1.5, np.hstack([quiet, tone(1_000, 0.5)]))]], codec)
    samples = whole(path, rate)
    assert onset(samples, rate) == pytest.approx(2.5, abs=0.012)  # MP2 delays its sound by 10 ms.
    assert samples.shape[1] / rate == pytest.approx(sound_seconds(path), abs=1e-3)
    assert corrections(path, "sound") == ("timestamps",)
    assert corrections(path, "sound", seconds=0.5) == ()


def restamped(path, samples, shifts):
    """PCM in packets of 40 ms, with the stamps of some moved by `shifts[number]` milliseconds."""
    with av.open(path, "w") as container:
        stream = container.add_stream("pcm_f32le", 48_000, layout="stereo")
        for number, piece in enumerate(np.split(samples, samples.shape[1] // 1920, axis=1)):
            packet = av.Packet(piece.T.astype("<f4").tobytes())
            packet.stream, packet.time_base = stream, Fraction(1, 1_000)
            packet.pts = packet.dts = 40 * number + shifts.get(number, 0)
            container.mux(packet)
    return path


def test_jittery_stamps_put_no_holes_in_the_sound(tmp_path):
    path = restamped(tmp_path / "a.mka", tone(440, 2), {5: 35, 11: -30, 20: 38, 21: 25})
    assert np.array_equal(whole(path), tone(440, 2))
    assert corrections(path, "sound") == ()


def test_sound_that_overlaps_is_heard_once(tmp_path):
    samples = np.hstack([np.zeros((2, 48_000), np.float32), tone(1_000, 1)])
    path = restamped(tmp_path / "a.mka", samples, dict.fromkeys(range(10, 50), -30))
    assert onset(whole(path)) == pytest.approx(0.97, abs=1e-3)
    assert sound_seconds(path) == Fraction(197, 100)


def test_joined_broadcasts_play_one_after_the_other(tmp_path):
    parts = [write_tracks(tmp_path / "a.ts", [[(start, tone(440, 0.96))]], "mp2").read_bytes() for start in (9, 0, 900)]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert sound_seconds(tmp_path / "joined.ts") == pytest.approx(2.88, abs=0.08)


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_f32le"), ("a.caf", "pcm_f64le")])
def test_floats_over_full_scale_are_lowered_to_fit(tmp_path, name, codec):
    path = write_sound(tmp_path / name, np.hstack([tone(500, 0.2), 4 * tone(500, 0.2)]), codec=codec)
    with pytest.warns(LtxchainWarning, match="6.02 dB over full scale"):
        assert_allclose(whole(path), np.hstack([tone(500, 0.2) / 2, 2 * tone(500, 0.2)]), atol=1e-4)
        assert corrections(path, "sound") == ("level",)
    write_sound(path, 2 * tone(500, 0.2), codec=codec)
    assert_allclose(whole(path), 2 * tone(500, 0.2), atol=1e-6)
    assert corrections(path, "sound") == ()


@pytest.mark.parametrize(
    ("name", "default", "hertz", "named"),
    [("a.mka", 1, 880, r"track 2 \('take 2'\)"), ("a.ts", None, 440, "track 1 is")],
)
def test_of_several_tracks_the_default_is_taken_and_named(tmp_path, name, default, hertz, named):
    path = write_tracks(tmp_path / name, [[(0, tone(440 * n, 1))] for n in (1, 2, 3)], "mp2", default=default)
    with pytest.warns(LtxchainWarning, match=f"has 3 sound tracks, and only {named}"):
        assert pitch(whole(path), 48_000) == pytest.approx(hertz, abs=2)
        assert corrections(path, "sound") == (("default track",) if default is None else ())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.mp3", "a.aac"])
@pytest.mark.parametrize("extra", [b"\n", b"\r\n", bytes(700), b"LYRICSBEGIN la la LYRICS200" + b"TAG".ljust(128)])
def test_bytes_after_the_last_frame_are_not_damage(tmp_path, name, extra):
    path = write_sound(tmp_path / name, tone(440, 0.5))
    expected = whole(path)
    path.write_bytes(path.read_bytes() + extra)
    assert np.array_equal(whole(path)[:, : expected.shape[1]], expected)


@pytest.mark.parametrize("name", ["a.mp3", "a.ac3"])
def test_damage_inside_a_song_is_warned_of(tmp_path, name):
    path = write_sound(tmp_path / name, tone(440, 2))
    data = path.read_bytes()
    path.write_bytes(data[:9_000] + bytes(2_000) + data[11_000:])
    with pytest.warns(LtxchainWarning, match="damaged"):
        whole(path)


@pytest.mark.parametrize("limit", [1, 700])
def test_measuring_stops_at_a_limit(tmp_path, limit):
    path = tmp_path / "a.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 1, 1_000, 0, "NONE", ""))
        file.writeframes(bytes(900_000))
    assert limit < sound_seconds(path, limit) < limit + 60
    assert sound_seconds(path, 900) == 900


@pytest.mark.parametrize(("name", "muxer"), [("a.ts", "mpegts"), ("a.mpg", "mpeg")])
def test_a_long_mpeg_stream_is_measured_without_decoding_but_a_jump_is_no_length(tmp_path, monkeypatch, name, muxer):
    def stamped(starts):
        with av.open(tmp_path / name, "w", muxer) as container:
            stream = container.add_stream("mp2", 48_000, layout="stereo")
            for start in starts:
                for number in range(20):
                    packet = av.Packet(frame)
                    packet.stream, packet.time_base = stream, Fraction(1, 1_000)
                    packet.pts = packet.dts = 1_000 * start + 24 * number
                    container.mux(packet)
        return tmp_path / name

    with av.open(write_sound(tmp_path / "a.mp2", tone(440, 0.1))) as source:
        frame = bytes(next(source.demux()))
    assert sound_seconds(stamped([0, 900]), 700) == pytest.approx(0.96, abs=0.03)
    monkeypatch.delattr("ltxchain.media.sound.sound_frames")
    assert 700 < sound_seconds(stamped(range(0, 900, 9)), 700) < 760
