"""What each precision's name means."""

from dataclasses import dataclass

import torch

from ltxchain.kernels.nvfp4 import Nvfp4Linear
from ltxchain.kernels.quantised import Fp8Linear, Int8Linear, Int8WeightLinear, Nf4Linear, QuantisedLinear


@dataclass(frozen=True)
class Precision:
    name: str
    dtype: torch.dtype  # of the activations, and of every weight that is not quantised
    layer: type[QuantisedLinear] | None = None  # takes the place of the large Linear layers
    # The working memory of a block.
    attention_copies: float = 4  # of the hidden state
    feed_forward_copies: float = 6  # of the piece that the layer is given
    unpacking_bytes: int = 0  # for each weight of the layer at work
    spared: "Precision | None" = None  # of the large layers that this one would harm

    @property
    def quantiser_version(self) -> int:
        return self.layer.version if self.layer else 1

    @property
    def unquantised(self) -> "Precision":
        """Of the networks that are never quantised, when the transformer has this precision."""
        return FP32 if self.dtype == torch.float32 else BF16


BF16 = Precision("bf16", torch.bfloat16)
FP32 = Precision("fp32", torch.float32)
# Its products are 32-bit integers.
INT8 = Precision("int8", torch.bfloat16, Int8Linear, attention_copies=5.75, feed_forward_copies=13.5)
INT8_WEIGHTS = Precision("int8-weights", torch.bfloat16, Int8WeightLinear, unpacking_bytes=2)
# Enough for cards with fp8 products, and for those that unpack.
FP8 = Precision("fp8", torch.bfloat16, Fp8Linear, attention_copies=4.75, feed_forward_copies=11.5, unpacking_bytes=2)
NF4 = Precision("nf4", torch.bfloat16, Nf4Linear, unpacking_bytes=4)
# Attention between the picture and the sound is in int8, and needs as much room as it does there.
NVFP4 = Precision(
    "nvfp4", torch.bfloat16, Nvfp4Linear, attention_copies=INT8.attention_copies, feed_forward_copies=7.25, spared=INT8
)

PRECISIONS = {precision.name: precision for precision in (BF16, FP32, INT8, INT8_WEIGHTS, FP8, NF4, NVFP4)}
