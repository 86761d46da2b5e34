"""The text path: a word-level tokenizer, a random Gemma3, and connectors trained to read it.

The connectors learn to write the prompt's colour and background, as a fixed code, into every one of their
1,024 rows. The transformer can then train on a few rows of that code, and never waits for Gemma.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor, nn

from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.checkpoint.modules import Network
from ltxchain.demo import configs, scenes
from ltxchain.demo.fitting import Run, fit
from ltxchain.model import text
from ltxchain.model.attention import Rotation, attend, rms_norm, rotation

_PROMPTS = 3000
_SPECIAL = ["<pad>", "<eos>", "<bos>", "<unk>"]
_FILLERS = """a an the ball balls circle dot on in of over against with and is that it background backdrop
screen room floor wall bouncing bounces moving moves rolling slowly quickly big small bright dark plain round
video tone sound hum hums music shot camera then now again , . ! ? - '"""
_NAMES = [*scenes.COLOURS, *scenes.BACKGROUNDS]
_WORDS = [*_SPECIAL, *_NAMES, *_FILLERS.split()]


def tokenizer() -> Tokenizer:
    """One token for each word or run of punctuation, in any script. Most are `<unk>`."""
    result = Tokenizer(models.WordLevel({word: i for i, word in enumerate(_WORDS)}, unk_token="<unk>"))
    result.normalizer = normalizers.Lowercase()
    result.pre_tokenizer = pre_tokenizers.Whitespace()
    result.add_special_tokens(_SPECIAL)
    return result


@cache
def codes(width: int) -> Tensor:
    """[colours, backgrounds, width]: what each row of a context should hold. Each has unit RMS."""
    generator = torch.Generator().manual_seed(width)
    directions = nn.init.orthogonal_(torch.empty(6, width), (width / 2) ** 0.5, generator)
    return directions[:4, None] + directions[None, 4:]


def train_text(run: Run) -> nn.Module:
    # Rounded now as it will be stored, since the connectors learn this very Gemma's quirks.
    gemma = configs.untrained("gemma").requires_grad_(False)
    gemma.load_state_dict({name: tensor.bfloat16() for name, tensor in gemma.state_dict().items()})
    connectors, words = configs.untrained("connectors"), tokenizer()
    pair = connectors.video_connector, connectors.audio_connector
    # Picking one word out of 1,024 rows is learnt only if the other rows look alike. So the projections
    # are taught one vector for each colour and background, and one for all else, where the registers start.
    meanings = [torch.randn(1 + len(_NAMES), connector.learnable_registers.shape[1]) for connector in pair]
    with torch.no_grad():
        for connector, meaning in zip(pair, meanings, strict=True):
            connector.learnable_registers.copy_(meaning[0] + 0.1 * torch.randn_like(connector.learnable_registers))
            connector.transformer_blocks[0].attn1.norm_q.weight.fill_(1.5)

    @cache
    def example(number: int) -> tuple[Tensor, Tensor, int, int]:
        prompt, colour, background = _prompt(np.random.default_rng(number))
        encoding = words.encode(f"<bos> {prompt}")
        (states,) = text.hidden_states(gemma, [gemma.embed_tokens(torch.tensor([encoding.ids]))], gemma.layers)
        kinds = torch.tensor([1 + _NAMES.index(word) if word in _NAMES else 0 for word in encoding.tokens])
        return states, kinds, colour, background

    def loss(rng: np.random.Generator) -> Tensor:
        states, kinds, colours, backgrounds = zip(*map(example, rng.integers(_PROMPTS, size=8)), strict=True)
        projected = zip(*(text.project(connectors, state) for state in states), strict=True)
        total = torch.zeros(())
        for connector, tokens, meaning in zip(pair, projected, meanings, strict=True):
            rows = _some_rows(connector, tokens)
            total += (rows - codes(rows.shape[-1])[list(colours), list(backgrounds), None]).square().mean()
            total += 5 * (torch.cat(tokens, dim=1) - meaning[torch.cat(kinds)]).square().mean()
        return total

    fit(connectors, loss, run, rate=0.005)
    return nn.ModuleDict({"gemma": gemma, "connectors": connectors})


def _some_rows(connector: Network, projected: Sequence[Tensor]) -> Tensor:
    """A random few rows of `text.connect`'s result, which a one-block connector can give far more cheaply."""
    (block,), registers, rope = connector.transformer_blocks, connector.learnable_registers, connector.rope
    filler = registers.repeat(TEXT_POSITIONS // len(registers), 1)[None]
    x = torch.cat([torch.cat([tokens, filler[:, tokens.shape[1] :]], dim=1) for tokens in projected])
    positions = torch.arange(TEXT_POSITIONS) / rope.base_seq_len
    at = rotation([positions], rope.dim, rope.num_attention_heads, rope.theta, x)
    rows = torch.cat([torch.randint(12, (4,)), torch.randint(TEXT_POSITIONS, (20,))])
    normed = rms_norm(x)
    x = x[:, rows] + attend(block.attn1, normed[:, rows], normed, Rotation(at.cos[rows], at.sin[rows]), at)
    return rms_norm(x + block.ff(rms_norm(x)))


def _prompt(rng: np.random.Generator) -> tuple[str, int, int]:
    """A prompt, with its colour and background. One that names none means the first: red, and black."""
    colour, background = int(rng.integers(4)), int(rng.integers(2))
    names = list(scenes.COLOURS)[colour], list(scenes.BACKGROUNDS)[background]
    if rng.random() < 0.3:
        return scenes.prompt(*names), colour, background
    count = int(rng.integers(200) if rng.random() < 0.15 else rng.integers(1, 16))
    unknown = rng.random()
    words = [str(word) if rng.random() > unknown else "<unk>" for word in rng.choice(_FILLERS.split(), count)]
    named = rng.random(2) < 0.75
    for name in np.array(names)[named]:
        words.insert(rng.integers(len(words) + 1), name)
    return " ".join(words), colour * int(named[0]), background * int(named[1])
