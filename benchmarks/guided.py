"""A guided step with the official scales, against a plain step and against the peer's guided one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.harness import ours, timing
from benchmarks.harness.bench import Bench, Figures, setting
from benchmarks.harness.peer import Peer
from benchmarks.harness.shapes import NARROW, REAL, Clip
from ltxchain import recipe
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.model import costs
from ltxchain.options import Options

_FIRST_STAGE = Clip(480, 480)  # of a 960x960 track, which is the stage that is guided


def run(bench: Bench) -> Iterator[Figures]:
    real = Checkpoint(Options(str(bench.headers(REAL))))["transformer"].skeleton
    tokens = _FIRST_STAGE.window_tokens, _FIRST_STAGE.window_audio
    guided = sum(costs.stage_arithmetic(real, recipe.guided().stages[0], *tokens))
    plain = sum(costs.step_arithmetic(real, *tokens))
    yield {"real_size": {"teraflops": guided / 1e12, "arithmetic_over_plain": guided / plain}}

    # All 48 blocks, since the saving depends on where the perturbed one lies among them.
    shape = bench.shape(replace(NARROW, name="48 narrow blocks", layers=REAL.layers, heads=2 if bench.quick else 4))
    clip = bench.clip(Clip(256, 256), _FIRST_STAGE)
    perturbed = tuple(block * shape.layers // REAL.layers for block in recipe.OFFICIAL_GUIDANCE.stg_blocks)
    guidance = replace(recipe.OFFICIAL_GUIDANCE, stg_blocks=perturbed)
    yield setting(shape, clip)

    with bench.load(shape, residency="streamed") as pipe:
        uploads = {"plain": ours.uploaded_bytes(pipe, clip), "guided": ours.uploaded_bytes(pipe, clip, guidance)}
    yield {"uploaded_bytes": uploads, "uploads_over_plain": uploads["guided"] / uploads["plain"]}

    peer = Peer(bench.model(shape), bench.device, bench.vram)
    with bench.load(shape) as pipe:
        times = bench.alternate(
            {
                "ours": partial(ours.step, pipe, clip, guidance=guidance),
                "peer": partial(peer.step, clip, stg_blocks=perturbed),
                "ours_plain": partial(ours.step, pipe, clip),
            }
        )
    yield {
        "speedup": timing.ratio(times["peer"], times["ours"]),
        "time_over_plain": timing.ratio(times["ours"], times["ours_plain"]),
        **times,
    }
