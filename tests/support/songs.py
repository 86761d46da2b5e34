"""Synthesised songs and speech, whose bars and sentences are known."""

import numpy as np

RATE = 16_000
_CHORDS = np.array([(220, 262, 330), (175, 220, 262), (196, 247, 294), (165, 208, 247)])


def loop(bpm, seconds, lead_in=0, *, hats=0.08, pad=0.05):
    """A kick on each beat and hardest on the first, a snare on 2 and 4, hi-hats between the beats, and a held chord."""
    time = np.arange(round(seconds * RATE)) / RATE
    beat, since = np.divmod(time, 60 / bpm)
    noise = np.random.default_rng(0).standard_normal(len(time))
    kick = np.where(beat % 4, 0.35, 0.55) * np.sin(2 * np.pi * 70 * since) * np.exp(-since * 30)
    snare = 0.1 * (beat % 2) * noise * np.exp(-since * 40)
    hat = hats * np.diff(noise, prepend=0) * np.exp(-((since - 30 / bpm) % (60 / bpm)) * 120)
    chord = pad * sum(np.sin(2 * np.pi * hertz * time) for hertz in (220, 277, 330))
    return np.pad(kick + snare + hat + chord, (round(lead_in * RATE), 0))[None]


def band(beats, places, *, chorus=()):
    """Plays `beats`, in seconds, each at its place in the bar. Only the chords tell where a bar starts.

    The loudest notes are between the beats. The bars in `chorus`, counted from 0, have a lead too.
    """
    time = np.arange(round(beats[-1] * RATE)) / RATE
    beat = np.searchsorted(beats, time, "right") - 1
    since, length = time - beats[beat], np.diff(beats)[beat]
    bar = np.cumsum(np.asarray(places) == 0)[beat] - 1
    noise = np.random.default_rng(0).standard_normal(len(time))
    kick = 0.3 * np.sin(2 * np.pi * 70 * since) * np.exp(-since * 30) + 0.06 * noise * np.exp(-since * 60)
    off_beat = 0.09 * noise * np.exp(-((since - length / 2) % length) * 40)
    chords = 0.06 * np.sin(2 * np.pi * _CHORDS[bar % 4] * time[:, None]).sum(axis=1)
    lead = 0.08 * np.isin(bar, chorus) * np.sign(np.sin(2 * np.pi * 880 * time))
    return (kick + off_beat + chords + lead)[None]


def speech(sentences, gaps, *, room=0.0, breath=0.0):
    """Voiced syllables. A sentence is its clauses' seconds, with its commas' between them. Also gives its spans."""
    random = np.random.default_rng(0)
    pieces, spans = [np.zeros(RATE // 2)], []
    for sentence, gap in zip(sentences, gaps, strict=True):
        start = sum(map(len, pieces))
        for number, seconds in enumerate(sentence):
            if number % 2:
                pieces.append(breath * random.standard_normal(round(seconds * RATE)))
                continue
            for length in np.diff([0, *np.sort(random.uniform(0, seconds, round(4 * seconds))), seconds]):
                time, pitch = np.arange(round(length * RATE)) / RATE, random.uniform(100, 160)
                voice = sum(np.sin(2 * np.pi * pitch * n * time) / n for n in (1, 2, 3, 5))
                pieces.append(random.uniform(0.1, 0.3) * voice * np.hanning(len(time)) ** 0.25)
        spans.append((start / RATE, sum(map(len, pieces)) / RATE))
        pieces.append(np.zeros(round(gap * RATE)))
    samples = np.concatenate(pieces)
    return (samples + room * random.standard_normal(len(samples)))[None], spans
