"""Prompts to connector embeddings: through Gemma, and then through each connector."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial

from torch import Tensor

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.progress import Progress
from ltxchain.base.quoting import quote
from ltxchain.checkpoint.modules import Network
from ltxchain.model import text
from ltxchain.model.embeds import ConnectorEmbeds, model_digest
from ltxchain.pipeline.model import Model
from ltxchain.placement.host import LoraRoles
from ltxchain.placement.memory_plan import CONNECTOR_PROMPTS, GEMMA_TOKENS
from ltxchain.work.sources import hash_whole

_Group = dict[str, list[int]]  # prompts that pass through Gemma together, with their tokens

_MOST_IN_A_GROUP = 4 * CONNECTOR_PROMPTS  # and so the most that an interruption can lose


def encode(model: Model, prompts: Sequence[str], progress: Progress) -> Iterator[ConnectorEmbeds]:
    """Under a memory plan. Each group is finished before Gemma starts on the next."""
    placement = model.placement
    checkpoint = model.checkpoint
    here = model.device.torch
    model.kernels.check(placement.host.weights("gemma", placement.plan.precisions))
    gemma = placement.network("gemma")
    connectors = placement.network("connectors")
    # A prompt needs a few of the vocabulary's 262,208 rows, so that stays on disk.
    vocabulary = checkpoint["gemma"].tensors["embed_tokens.weight"]

    def project(group: _Group, layers: Iterable[Network]) -> list[list[Tensor]]:
        embedded = [text.embed(gemma, vocabulary, tokens).to(here) for tokens in group.values()]
        states = text.hidden_states(gemma, embedded, layers)
        return [[x.cpu() for x in text.project(connectors, prompt)] for prompt in states]

    def connect(connector: Network, inputs: list[Tensor], blocks: Iterable[Network]) -> list[Tensor]:
        return [x.cpu() for x in text.connect(connector, [x.to(here) for x in inputs], blocks)]

    with progress.task("Encoding prompts", 2 * len(prompts)) as bar:
        for group in _groups({prompt: checkpoint.tokenize(prompt) for prompt in prompts}):
            projected = placement.run("gemma", partial(project, group))
            bar.advance(len(group))
            for start in range(0, len(group), CONNECTOR_PROMPTS):
                batch = slice(start, start + CONNECTOR_PROMPTS)
                video, audio = (
                    placement.run(name, partial(connect, getattr(connectors, name), [x[n] for x in projected[batch]]))
                    for n, name in enumerate(("video_connector", "audio_connector"))
                )
                for name in ("gemma", "connectors"):
                    checkpoint[name].refuse_changed_files()
                for prompt, *contexts in zip(list(group)[batch], video, audio, strict=True):
                    _refuse_non_finite(prompt, contexts)
                    yield ConnectorEmbeds(prompt, checkpoint.embeddings_fingerprint, *contexts)
                bar.advance(len(video))
    placement.leave()
    model.device.empty_cache()  # without expandable segments, Gemma's would be of no use to the transformer


def reading_transformer(model: Model, loras: LoraRoles) -> AbstractContextManager[None]:
    """Under a memory plan, and around `encode`, for a render whose first stage has these LoRAs."""
    placement = model.placement
    return placement.host.reading_transformer(placement.plan, loras, placement.planner.machine.ram)


def to_keep(model: Model, embeds: ConnectorEmbeds, progress: Progress) -> ConnectorEmbeds:
    """The same with the model's digest, for use outside a work folder."""
    source = model.checkpoint.embeddings_source
    hash_whole(source.sources, progress)
    return ConnectorEmbeds(embeds.prompt, embeds.model, embeds.video, embeds.audio, model_digest=source.digest)


def refuse_foreign(model: Model, embeds: ConnectorEmbeds) -> None:
    source = model.checkpoint.embeddings_source
    if embeds.model != source.fingerprint:
        problem = f"another model ({embeds.model[:8]}; this one is {source.fingerprint[:8]})"
    elif (digest := model_digest(embeds)) and digest != source.digest:
        problem = "a copy of this model or of its LoRAs in which some bytes differ, so one copy may be damaged"
    else:
        return
    raise InputError(
        f"connector_embeds were made with {problem}. Encode the prompt again with this one.", "connector_embeds"
    )


def _groups(prompts: _Group) -> Iterator[_Group]:
    group: _Group = {}
    for prompt, tokens in prompts.items():
        if len(group) == _MOST_IN_A_GROUP or sum(map(len, group.values())) + len(tokens) > GEMMA_TOKENS:
            yield group
            group = {}
        group[prompt] = tokens
    yield group


def _refuse_non_finite(prompt: str, contexts: list[Tensor]) -> None:
    if not all(context.isfinite().all() for context in contexts):
        raise LtxchainError(
            f"The prompt {quote(prompt)} gave non-finite embeddings. Try text_precision 'bf16', or download the text "
            "encoder again."
        )
