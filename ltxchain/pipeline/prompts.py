"""Prompts to connector embeddings, in one visit of Gemma and one of each connector."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.modules import Network
from ltxchain.errors import LtxchainError
from ltxchain.media.quoting import quote
from ltxchain.memory.device import Device
from ltxchain.model import text
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.placement.placement import Placement
from ltxchain.placement.planner import CONNECTOR_PROMPTS, GEMMA_TOKENS
from ltxchain.progress import Progress


def encode_prompts(
    prompts: Sequence[str], checkpoint: Checkpoint, placement: Placement, device: Device, progress: Progress
) -> Iterator[ConnectorEmbeds]:
    gemma, connectors = placement.network("gemma"), placement.network("connectors")
    # A prompt needs a few of the vocabulary's 262,208 rows, so it stays on disk and never boards.
    vocabulary = checkpoint["gemma"].tensors["embed_tokens.weight"].map()

    def project(group: list[list[int]], layers: Iterable[Network]) -> list[list[Tensor]]:
        dtype = gemma.norm.weight.dtype
        scale = torch.tensor(gemma.config.hidden_size**0.5, dtype=dtype)
        embedded = [(vocabulary[tokens].to(dtype) * scale)[None].to(device.torch) for tokens in group]
        states = text.hidden_states(gemma, embedded, layers)
        return [[x.cpu() for x in text.project(connectors, prompt)] for prompt in states]

    def connect(connector: Network, inputs: list[Tensor], blocks: Iterable[Network]) -> list[Tensor]:
        return [x.cpu() for x in text.connect(connector, [x.to(device.torch) for x in inputs], blocks)]

    with progress.task("Encoding prompts", 2 * len(prompts)) as task:
        projected: list[list[Tensor]] = []
        for group in _groups(map(checkpoint.tokenize, prompts)):
            projected += placement.run("gemma", partial(project, group))
            task.advance(len(group))
        for start in range(0, len(prompts), CONNECTOR_PROMPTS):
            batch = slice(start, start + CONNECTOR_PROMPTS)
            video, audio = (
                placement.run(name, partial(connect, getattr(connectors, name), [x[n] for x in projected[batch]]))
                for n, name in enumerate(("video_connector", "audio_connector"))
            )
            for prompt, *contexts in zip(prompts[batch], video, audio, strict=True):
                if not all(context.isfinite().all() for context in contexts):
                    raise LtxchainError(
                        f"The prompt {quote(prompt)} gave non-finite embeddings. Try text_precision 'bf16', or "
                        "download the text encoder again."
                    )
                yield ConnectorEmbeds(prompt, checkpoint["connectors"].fingerprint, *contexts)
            task.advance(len(video))
    placement.leave()


def _groups(prompts: Iterable[list[int]]) -> Iterator[list[list[int]]]:
    group: list[list[int]] = []
    for tokens in prompts:
        if sum(map(len, group)) + len(tokens) > GEMMA_TOKENS:
            yield group
            group = []
        group.append(tokens)
    yield group
