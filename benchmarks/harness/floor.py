"""The least time that a step can take: its arithmetic, at the rate of a bare matrix product measured now."""

from benchmarks.harness.bench import Bench
from benchmarks.harness.shapes import Clip
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.precision import PRECISIONS
from ltxchain.model import costs
from ltxchain.tuning.products import bare_rate


def floor(bench: Bench, transformer: Network, clip: Clip, precision: str) -> dict[str, float]:
    """The `seconds` of one step, and the rates behind them. Attention is never quantised, so it has the plain rate."""
    arithmetic = costs.step_arithmetic(transformer, clip.window_tokens, clip.window_audio)
    sizes = clip.window_tokens, transformer.config.cross_attention_dim
    rates = {name: bare_rate(PRECISIONS[name], bench.device, *sizes) for name in sorted({precision, bench.plain})}
    seconds = arithmetic.linear / rates[precision] + arithmetic.other / rates[bench.plain]
    return {"seconds": seconds} | {f"{name}_teraflops_a_second": rate / 1e12 for name, rate in rates.items()}
