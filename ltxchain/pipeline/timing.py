"""How long denoising takes: its arithmetic and its uploads, at the rates that `doctor` measured."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ltxchain.chain.workload import WindowId
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.kernels.kernel_set import LOSSY_FROM_TOKENS
from ltxchain.memory.streaming import streaming_order
from ltxchain.model import costs
from ltxchain.pipeline.price import Price
from ltxchain.placement.host import Host
from ltxchain.placement.memory_plan import MemoryPlan
from ltxchain.tuning.measurements import Rates

SPARSE_PAYS_FROM_TOKENS = 12_000  # by comfy-kitchen's own account


class StepWork(NamedTuple):
    """The operations of one step, with all its passes."""

    stage: int
    tokens: int  # of the picture
    linear: float
    other: float
    picture_linear: float  # the part of `linear` that no sound passes through
    self_attention: float  # the part of `other` in which the picture attends to itself
    blocks: int

    def sped_up_by(self, attention: str) -> float:
        """The operations that this kind of attention does faster."""
        if attention == "int8" and self.tokens >= LOSSY_FROM_TOKENS:
            return self.self_attention
        if attention == "sparse" and self.stage and self.tokens >= SPARSE_PAYS_FROM_TOKENS:
            return self.self_attention * (self.blocks - 1) / self.blocks
        return 0


def new_steps(price: Price, checkpoint: Checkpoint, places: Iterable[WindowId]) -> Counter[StepWork]:
    """How many of each kind of step the work folder still lacks, of these windows."""
    workload, transformer = price.workload, checkpoint["transformer"].skeleton
    width, blocks = transformer.config.cross_attention_dim, transformer.config.num_layers
    steps = Counter[StepWork]()
    for place in places:
        window = workload.window(place)
        for stage in price.new[place]:
            tokens, whole = workload.video_tokens(window, stage), workload.step_arithmetic(window, stage)
            passes = (
                whole.linear / costs.step_arithmetic(transformer, tokens, workload.audio_tokens(window, stage)).linear
            )
            # In a block, a token meets 14 square layers' worth of weights, and a position of the text meets 2.
            picture_linear = passes * blocks * 2 * (14 * tokens + 2 * TEXT_POSITIONS) * width**2
            self_attention = passes * blocks * 4 * tokens**2 * width
            step = StepWork(stage, tokens, whole.linear, whole.other, picture_linear, self_attention, blocks)
            steps[step] += workload.setup(window, stage).stage.steps
    return +steps  # without the stages that take no step


@dataclass(frozen=True)
class Timing:
    host: Host
    steps: Counter[StepWork]
    rates: Rates

    def seconds(self, plan: MemoryPlan, attention: str, decode_operations: int = 0) -> float | None:
        """Each step's arithmetic or its uploads, whichever is slower, and the decode. Loading is left out.

        None where a rate that it needs has not been measured.
        """
        precision, rates = plan.precision, self.rates
        spared, plain = precision.spared or precision, precision.unquantised
        attentions = [] if attention == "exact" else ["exact_attention", f"{attention}_attention"]
        if not {precision.name, spared.name, plain.name, *attentions} <= rates.keys():
            return None
        saved_share = 1 - rates[attentions[0]] / rates[attentions[1]] if attentions else 0

        def seconds(step: StepWork) -> float:
            layers = step.picture_linear / rates[precision.name]
            layers += (step.linear - step.picture_linear) / rates[spared.name]
            other = (step.other - saved_share * step.sped_up_by(attention)) / rates[plain.name]
            return max(layers + other, self._upload_seconds(plan, step.stage))

        return sum(count * seconds(step) for step, count in self.steps.items()) + decode_operations / rates[plain.name]

    def _upload_seconds(self, plan: MemoryPlan, stage: int) -> float:
        units = self.host.units("transformer", plan.precisions)
        blocks = list(zip(units, plan.tiers["transformer"], strict=True))[1:]
        return sum(
            unit.nbytes / self.rates.get(tier, self.rates.get("pageable", math.inf))
            for unit, tier in streaming_order(blocks)[: plan.phases[plan.stage_phase(stage)].streamed]
        )
