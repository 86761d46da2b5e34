"""One network of a model, with the stored tensor and the LoRAs behind each of its weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ltxchain.base.errors import InputError
from ltxchain.base.hashing import content_hash
from ltxchain.checkpoint.adapters import Adapter
from ltxchain.checkpoint.formats.stored import Form, Stored
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.formats.unsupported import OTHER_FORMS
from ltxchain.checkpoint.lora import LoraFile
from ltxchain.checkpoint.modules import Network
from ltxchain.checkpoint.names import official_name

_VOCABULARY = "embed_tokens.weight"


class MisfitError(InputError):
    """A file's tensors are not those that its config calls for."""


@dataclass(frozen=True)
class Component:
    name: str
    skeleton: Network
    files: Sequence[TensorFile]
    tensors: dict[str, Stored]  # by the skeleton's names
    adapters: dict[str, list[Adapter]]  # of the tensors that LoRAs change

    @property
    def fingerprint(self) -> str:
        return self.key(lambda file: file.fingerprint)

    @property
    def digest(self) -> str:
        """Of every byte of its files. Those that have never been hashed are read whole."""
        return self.key(lambda file: file.digest.value())

    def key(self, name_of: Callable[[TensorFile], str]) -> str:
        """A hash of its files, under those names, and of how its LoRAs apply."""
        loras = {name: [(name_of(a.file), a.strength) for a in found] for name, found in self.adapters.items()}
        return content_hash([name_of(file) for file in self.files], sorted(loras.items()))

    @cached_property
    def sources(self) -> list[TensorFile]:
        """Its own files and its LoRAs', once each."""
        loras = (adapter.file for found in self.adapters.values() for adapter in found)
        return list(dict.fromkeys([*self.files, *loras]))

    def refuse_changed_files(self) -> None:
        """After reading from them, and before anything that was read is kept."""
        for file in self.sources:
            file.digest.refuse_change()

    @property
    def is_local(self) -> bool:
        """Whether nothing is left to download, so that it has a fingerprint."""
        return all(file.is_local for file in self.sources)

    @property
    def forms(self) -> dict[str, Form]:
        """Of the weights that are quantised in their file."""
        return {name: form for name, stored in self.tensors.items() if (form := stored.form)}

    @property
    def suited_precisions(self) -> tuple[str, ...]:
        """The candidates for `auto`, best first. The last is for when the others do not fit.

        A file that is already quantised would gain little from bf16: int8 adds a hundredth to a layer's error.
        """
        precisions = {form.precision for form in self.forms.values() if len(form.shape) > 1}
        if not precisions:
            return "bf16", "int8", "nf4"
        return ("fp8", "nf4") if precisions == {"fp8"} and self.name == "transformer" else ("int8", "nf4")

    def with_loras(self, more: Sequence[LoraFile]) -> "Component":
        """The same skeleton and tensors, changed by these LoRAs after its own."""
        if not more or self.name not in ("transformer", "connectors"):
            return self
        changed = {key: [*self.adapters.get(key, ()), *found] for key, found in self.claims(more).items()}
        return replace(self, adapters=self.adapters | changed)

    def claims(self, loras: Sequence[LoraFile]) -> dict[str, list[Adapter]]:
        """What these LoRAs add to each tensor that they change."""
        adapters = {}
        for key, stored in self.tensors.items():
            names = official_name(self.name, key), key
            if found := [adapter for lora in loras for adapter in lora.claim(names, stored.shape)]:
                adapters[key] = found
        return adapters

    def row_reader(self, name: str, device: torch.device) -> Callable[[int, int], Tensor]:
        """Gives the tensor's rows from a start to a stop, decoded and with the LoRAs added, in float32."""
        changes = [adapter.load(device) for adapter in self.adapters.get(name, ())]

        def read(start: int, stop: int) -> Tensor:
            rows = self.tensors[name].float_rows(start, stop, device)
            for change in changes:
                change(rows, start)
            return rows

        return read


def take_component(
    name: str, skeleton: Network, files: list[TensorFile], unused: dict[str, Stored], loras: Sequence[LoraFile] = ()
) -> Component:
    """Take the component's tensors out of `unused`, which holds the files' tensors under their official names."""
    tensors = {}
    for key, expected in skeleton.state_dict().items():
        official = official_name(name, key)
        shape = tuple(expected.shape)
        if (stored := unused.pop(official, None)) is None:
            raise files[0].refusal(f"lacks the tensor {official}. Give a whole, unconverted copy.", MisfitError)
        if not stored.dtype.is_floating_point:
            raise stored.file.refusal(f"has {official} as {stored.dtype}, with no scale. {OTHER_FORMS}")
        # llama.cpp's quantiser drops leading sides of 1.
        if not stored.form and (1,) * (len(shape) - len(stored.shape)) + stored.shape == shape:
            stored = replace(stored, shape=shape)
        # GGUF leaves out the rows that no token has.
        is_cut = key == _VOCABULARY and stored.shape[1:] == shape[1:] and stored.shape < shape
        if stored.shape != shape and not is_cut:
            raise stored.file.refusal(
                f"has {official} as {stored.shape}, where its config calls for {shape}.", MisfitError
            )
        tensors[key] = stored
    return Component(name, skeleton, files, tensors, {}).with_loras(loras)


def refuse_unused(unused: dict[str, Stored]) -> None:
    for tensor in unused.values():
        raise tensor.file.refusal(
            f"has {len(unused)} tensor(s) that the model does not use, such as {tensor.name!r:.200}. "
            "Give an unconverted copy."
        )
