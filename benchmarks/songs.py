"""How many of the storyboard's cuts fall on a beat and on a bar line, in songs whose beats are known.

FOLDER holds a folder for each song, at any depth, as Frets on Fire keeps them: a `notes.mid`, whose tempos and
time signatures give the beats, and sound files, which are mixed. Each song is tried whole, and again with its first
seconds cut off, since a song in such a folder always starts on a bar line.
"""

import random
import tempfile
import time
import warnings
import wave
from argparse import ArgumentParser
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ltxchain
from ltxchain.media.sound import read_sound

_RATE = 22_050
_HIT = 0.07  # seconds
_SOUNDS = (".ogg", ".opus", ".flac", ".wav", ".mp3")

Times = NDArray[np.float64]


@dataclass(frozen=True)
class Score:
    beats: Times  # seconds
    bars: Times
    bpm: float | None  # None unless the song has one tempo, and four beats to every bar.


def read_score(path: Path, seconds: float) -> Score:
    import mido

    midi = mido.MidiFile(path)
    tempos, metres, quarter = {0.0: 0.5}, {0.0: (4, 4)}, 0.0  # Each from a place, counted in quarter notes.
    for message in mido.merge_tracks(midi.tracks, skip_checks=True):
        quarter += message.time / midi.ticks_per_beat
        if message.type == "set_tempo":
            tempos[round(quarter, 6)] = message.tempo / 1e6
        elif message.type == "time_signature":
            metres[round(quarter, 6)] = message.numerator, message.denominator
    end = quarter + seconds / min(tempos.values())
    beats, bars = [], []
    for (start, (count, note)), stop in zip(metres.items(), [*list(metres)[1:], end], strict=True):
        beats += np.arange(start, stop, 4 / note).tolist()
        bars += np.arange(start, stop, count * 4 / note).tolist()
    places = [*tempos, end]
    clock = np.cumsum([0, *np.diff(places) * list(tempos.values())])
    is_plain = len(set(tempos.values())) == 1 and set(metres.values()) == {(4, 4)}
    return Score(np.interp(beats, places, clock), np.interp(bars, places, clock), 60 / tempos[0] if is_plain else None)


def mixed(folder: Path) -> NDArray[np.float32]:
    files = [file for file in sorted(folder.iterdir()) if file.suffix in _SOUNDS]
    stems = [np.concatenate([piece.mean(axis=0) for piece in read_sound(file, _RATE)]) for file in files]
    length = max(map(len, stems))
    return np.asarray(np.mean([np.pad(stem, (0, length - len(stem))) for stem in stems], axis=0))


def measure(samples: NDArray[np.float32], score: Score, skipped: float, **hints: Any) -> Counter[str]:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ltxchain.LtxchainWarning)
        with wave.open(f"{folder}/song.wav", "wb") as file:
            file.setparams((1, 2, _RATE, 0, "NONE", ""))
            file.writeframes((samples[round(skipped * _RATE) :].clip(-1, 1) * 32_767).astype("<i2").tobytes())
        track = ltxchain.Track.read(ltxchain.storyboard(f"{folder}/song.wav", f"{folder}/film.toml", **hints))
    cuts = np.array([float(shot.start / track.fps) + skipped for shot in track.shots[1:]])
    on_beat, on_bar = (np.abs(cuts[:, None] - times).min(axis=1) <= _HIT for times in (score.beats, score.bars))
    return Counter(
        cuts=len(cuts),
        on_a_beat=int(on_beat.sum()),
        on_a_bar=int(on_bar.sum()),
        unwarned=0 if caught else len(cuts),
        unwarned_on_a_bar=0 if caught else int(on_bar.sum()),
    )


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.songs", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    totals: dict[str, Counter[str]] = {"whole": Counter(), "started late": Counter(), "with hints": Counter()}
    for notes in sorted(parser.parse_args().folder.rglob("notes.mid")):
        samples = mixed(notes.parent)
        score = read_score(notes, len(samples) / _RATE)
        late = random.Random(notes.parent.name).uniform(3, 12)
        trials: dict[str, tuple[float, dict[str, float]]] = {"whole": (0, {}), "started late": (late, {})}
        if score.bpm:
            trials["with hints"] = late, {"bpm": score.bpm, "first_bar": score.bars[score.bars >= late][0] - late}
        for trial, (skipped, hints) in trials.items():
            start = time.process_time()
            counts = measure(samples, score, skipped, **hints)
            totals[trial].update(counts)
            took = f"{time.process_time() - start:.1f} s of CPU for {len(samples) / _RATE - skipped:.0f} s"
            print(f"{notes.parent.name}, {trial}: {_shown(counts)}; {took}", flush=True)
    for trial, counts in totals.items():
        print(f"All, {trial}: {_shown(counts)}")


def _shown(counts: Counter[str]) -> str:
    beat, bar = (counts[hits] / max(counts["cuts"], 1) for hits in ("on_a_beat", "on_a_bar"))
    return (
        f"{counts['cuts']} cuts, {beat:.0%} on a beat, {bar:.0%} on a bar line, "
        f"and {counts['unwarned_on_a_bar']} of the {counts['unwarned']} that came with no warning"
    )


if __name__ == "__main__":
    main()
