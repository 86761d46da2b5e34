"""What the training of the demo's LoRAs shares: the trained model, adapters beside its layers, and the command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn

from ltxchain.checkpoint.locations import MODELS
from ltxchain.checkpoint.modules import Network
from ltxchain.checkpoint.names import official_name
from ltxchain.demo import configs
from ltxchain.demo.fitting import silence


class Lora(nn.Module):
    """While it `is_on`, it adds to the outputs of those layers in every block."""

    def __init__(self, model: Network, layers: Sequence[str], rank: int) -> None:
        super().__init__()
        self.is_on = True
        self._paths = [f"transformer_blocks.{n}.{layer}" for n in range(model.config.num_layers) for layer in layers]
        self.adapters = nn.ModuleList(self._beside(model.get_submodule(path), rank) for path in self._paths)

    def tensors(self) -> dict[str, Tensor]:
        """By the names in a LoRA's file."""
        return {
            f"diffusion_model.{path}.{factor}": tensor
            for path, adapter in zip(self._paths, self.adapters, strict=True)
            for factor, tensor in adapter.state_dict().items()
        }

    def _beside(self, layer: nn.Linear, rank: int) -> nn.Module:
        down, up = nn.Linear(layer.in_features, rank, bias=False), nn.Linear(rank, layer.out_features, bias=False)
        adapter = nn.ModuleDict({"lora_A": down, "lora_B": up})
        silence(adapter, "lora_B")
        layer.register_forward_hook(lambda _, inputs, output: output + up(down(inputs[0])) if self.is_on else output)
        return adapter


def trained(component: str, checkpoint: Path) -> Network:
    """Frozen, and in float32."""
    network, stored = configs.untrained(component).requires_grad_(False), load_file(checkpoint)
    network.load_state_dict({name: stored[official_name(component, name)] for name in network.state_dict()})
    return network


def parse_command(module: str, description: str, steps: int, arguments: Sequence[str] | None) -> argparse.Namespace:
    """With `work`, which now exists, `model` and `steps`."""
    parser = argparse.ArgumentParser(prog=f"python -m ltxchain.demo.{module}", description=description)
    parser.add_argument("work", type=Path, help="folder for progress and the result")
    parser.add_argument("--model", type=Path, default=MODELS["demo"], help="a demo model other than the bundled one")
    parser.add_argument("--steps", type=int, default=steps, help="training steps")
    options = parser.parse_args(arguments)
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    options.work.mkdir(parents=True, exist_ok=True)
    return options
