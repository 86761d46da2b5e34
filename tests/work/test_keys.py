"""Each kind of stored key, as the releases made it. A change here would discard users' finished work."""

from fractions import Fraction

import pytest
import torch

from ltxchain import Track, recipe
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.kernels.precision import BF16, FP32, INT8
from ltxchain.model.window import Guide, Latents, WindowInputs
from ltxchain.options import Options
from ltxchain.placement.weights import Weights
from ltxchain.track.windows import Geometry, plan_runs
from ltxchain.work.keys import Content, Keys, subject_of

GEOMETRY = Geometry((70, 50), (2, 1))
MEDIA = Content("a" * 64, ("x",))
X = torch.arange(6.0).view(2, 3)
WINDOW = plan_runs(Track(shots=[{"prompt": "a", "frames": 9, "seed": 3}], seed=5))[0].windows[0]
INPUTS = WindowInputs(X, X[0], X + 1, X[1], 24.0, (Guide.keyframe(X, 3, 0.5),))


def guided(keys):
    return Keys(keys.checkpoint, recipe.guided(2), GEOMETRY, FP32, BF16, "int8")


FROZEN = {
    "99f2df78e87bb14198cd3aa66fa5bc82": lambda keys: keys.prompt("a"),
    "dfd1cf4409d3b683fbd3a79fcd52bd07": lambda keys: keys.image(MEDIA),
    "5b476a7099bea4f3bdabb8412540ac4b": lambda keys: keys.footage(MEDIA, 25, Fraction(24000, 1001)),
    "42a554de8eb06b9da1baff60ea1be9ba": lambda keys: keys.sound(MEDIA, 2, 1),
    "53e60000127a46f590ab921273e440d8": lambda keys: keys.reference((8, 8), ((0, 1), (2, 3), (0, 0)), (1, 9), b"f"),
    "abe1daeacf50cb6d6f9a9a55c0c1252a": lambda keys: keys.window(WINDOW, 0, ["p"], INPUTS, None, None),
    "3bc52209c7fc6dec514e0d3c3e80abf1": lambda keys: keys.window(
        WINDOW, 1, ["p", "n"], INPUTS, Latents(X, X), (X, 0.5)
    ),
    "e4f5e2b87fdeb8533a5aa4038a0de136": lambda keys: guided(keys).window(WINDOW, 0, ["p"], INPUTS, None, None),
    "82fd37effdd091c9a520d84252d38862": lambda keys: keys.piece(
        "vae", "codec", (0, 0, 70, 50, "24"), (0, 9), (0, 2, True), X
    ),
    "098e481656e6a70b2f01388dc9bf31fe": lambda keys: keys.decoded_sound(4, X),
    "d5ca6414e8f7151448d801e5f1a55efb": lambda keys: keys.format_1_soundtrack(MEDIA, 2, 9),
    "4fe5d05714b2f7e30d13a1838329491a": lambda keys: keys.format_1_window(WINDOW, "p", [X], ("k", 0.5)),
    "383feca86ca6faa07f2664033dceac07": lambda keys: subject_of(keys.checkpoint, GEOMETRY),
    "4b9134554ed308c0041477c9ce75d195": lambda keys: keys.checkpoint.embeddings_fingerprint,
    "transformer-int8-519e7002b236ac64f87b3c9aa42ac782": lambda keys: (
        Weights(keys.checkpoint["transformer"], INT8)._cache_file().path.stem
    ),
}


@pytest.fixture(scope="module")
def keys():
    return Keys(Checkpoint(Options("demo")), recipe.DISTILLED, GEOMETRY, INT8, BF16)


@pytest.mark.parametrize("stored", FROZEN)
def test_a_key_is_what_it_was(keys, stored):
    assert FROZEN[stored](keys) == stored
