"""One network of a model, with the stored tensor and the LoRAs behind each of its weights."""

from collections.abc import Sequence
from dataclasses import dataclass

from ltxchain.checkpoint.lora import Adapter, LoraFile
from ltxchain.checkpoint.modules import Network
from ltxchain.checkpoint.names import official_name
from ltxchain.checkpoint.tensor_file import Stored, TensorFile, content_hash


@dataclass(frozen=True)
class Component:
    name: str
    skeleton: Network
    files: Sequence[TensorFile]
    tensors: dict[str, Stored]  # by the skeleton's names
    scales: dict[str, Stored]  # of the weights that are stored in fp8
    adapters: dict[str, list[Adapter]]  # of the weights that LoRAs change

    @property
    def fingerprint(self) -> str:
        loras = {name: [(a.down.file.fingerprint, a.strength) for a in found] for name, found in self.adapters.items()}
        return content_hash([file.fingerprint for file in self.files], sorted(loras.items()))


def take_component(
    name: str, skeleton: Network, files: list[TensorFile], unused: dict[str, Stored], loras: Sequence[LoraFile] = ()
) -> Component:
    """Take the component's tensors out of `unused`, which holds the files' tensors under their official names."""
    component = Component(name, skeleton, files, {}, {}, {})
    for key, expected in skeleton.state_dict().items():
        official, shape = official_name(name, key), tuple(expected.shape)
        if (stored := unused.pop(official, None)) is None:
            raise files[0].refusal(f"lacks the tensor {official}. Give a whole, unconverted copy.")
        if stored.shape != shape:
            raise stored.file.refusal(f"has {official} as {stored.shape}, where its config calls for {shape}.")
        if not stored.dtype.is_floating_point:
            raise stored.file.refusal(f"has {official} as {stored.dtype}. Give the bf16 or the fp8 file.")
        component.tensors[key] = stored
        if stored.dtype.itemsize == 1 and f"{official}_scale" in unused:
            component.scales[key] = unused.pop(f"{official}_scale")
            # The file's fixed scale for activations gives way to one measured for each token.
            unused.pop(official.removesuffix("weight") + "input_scale", None)
        if name in ("transformer", "connectors") and (
            adapters := [found for lora in loras if (found := lora.claim((official, key), shape))]
        ):
            component.adapters[key] = adapters
    return component


def refuse_unused(unused: dict[str, Stored]) -> None:
    for tensor in unused.values():
        raise tensor.file.refusal(
            f"has {len(unused)} tensor(s) that the model does not use, such as {tensor.name!r:.200}. "
            "Give an unconverted copy."
        )
