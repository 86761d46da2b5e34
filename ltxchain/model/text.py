"""From tokens to the transformer's two contexts: Gemma 3 or 4, the projections and the connectors.

Prompts go through each layer one after another, so that a streamed layer is uploaded once for all
of them, and a prompt's result does not depend on its company.
"""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.checkpoint.formats.stored import Stored
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.kernel_set import PLAIN
from ltxchain.model.attention import attend, feed_forward, rms_norm, rotation


def embed(gemma: Network, vocabulary: Stored, tokens: Sequence[int]) -> Tensor:
    """One prompt's rows of the vocabulary [words, width], as Gemma's first layer takes them: [1, tokens, width]."""
    dtype = gemma.norm.weight.dtype
    scale = torch.tensor(gemma.config.hidden_size**0.5, dtype=dtype)
    return (vocabulary.rows_at(tokens).to(dtype) * scale)[None]


def hidden_states(gemma: Network, embedded: Sequence[Tensor], layers: Iterable[Network]) -> list[Tensor]:
    """For each prompt's embedded tokens [1, tokens, width], all of its states: [1, tokens, width, layers + 1]."""
    kinds = gemma.config.layer_types
    # A layer of Gemma 4 needs a place to leave its keys and values for later ones, though LTX's never use them.
    shares_states = hasattr(gemma.config, "num_kv_shared_layers")
    current = list(embedded)
    states = [x.new_empty(*x.shape, len(kinds) + 1) for x in current]
    positions = [torch.arange(x.shape[1], device=x.device)[None] for x in current]
    for depth, layer in enumerate(layers):
        for i, (x, position) in enumerate(zip(current, positions, strict=True)):
            states[i][..., depth] = x
            current[i] = layer(
                x,
                position_embeddings=gemma.rotary_emb(x, position, kinds[depth]),
                attention_mask=_sliding_mask(position, layer.self_attn.sliding_window),
                **({"shared_kv_states": {}} if shares_states else {}),
            )
    for state, x in zip(states, current, strict=True):
        state[..., -1] = gemma.norm(x)
    return states


def _sliding_mask(position: Tensor, window: int | None) -> Tensor | None:
    """None, which means plainly causal, unless the prompt is longer than the layer's window."""
    if window is None or position.shape[1] <= window:
        return None
    distance = position.T - position
    return ((distance >= 0) & (distance < window))[None, None]


def project(connectors: Network, states: Tensor) -> tuple[Tensor, Tensor]:
    """One prompt's hidden states to [1, tokens, width], for video and for audio."""
    states = states.to(connectors.video_text_proj_in.weight.dtype)
    normed = rms_norm(states.transpose(-1, -2)).transpose(-1, -2).flatten(-2)
    video, audio = (
        layer(normed * math.sqrt(layer.out_features / states.shape[-2]))
        for layer in (connectors.video_text_proj_in, connectors.audio_text_proj_in)
    )
    return video, audio


def connect(connector: Network, projected: Sequence[Tensor], blocks: Iterable[Network]) -> list[Tensor]:
    """Each prompt's projected tokens, filled up with the learnt registers, to a context [1, 1024, width]."""
    registers = connector.learnable_registers
    filler = registers.repeat(TEXT_POSITIONS // len(registers), 1)[None]
    current = [torch.cat([x, filler[:, x.shape[1] :]], dim=1) for x in projected]
    rope = connector.rope
    positions = torch.arange(TEXT_POSITIONS) / rope.base_seq_len
    at = rotation([positions], rope.dim, rope.num_attention_heads, rope.theta, current[0])
    for block in blocks:
        for i, x in enumerate(current):
            normed = rms_norm(x)
            x = x + attend(block.attn1, normed, normed, at, at)
            current[i] = x + feed_forward(PLAIN, block.ff, rms_norm(x))
    return [rms_norm(x) for x in current]
