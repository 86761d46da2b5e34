"""The one training loop that every stage uses."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ltxchain.base.files import replacing

_REPORT_EVERY = 100
_COOLING_STEPS = 200


@dataclass(frozen=True)
class Run:
    """One stage's share of a training run."""

    name: str
    steps: int
    folder: Path
    horizon: int | None = None  # Where the falling rate would reach zero, if that is past the last step.

    def pace(self, step: int) -> float:
        """The share of the full rate: a short warm-up, then a straight line down, and zero by the end."""
        cooling = min((self.steps - step + 1) / _COOLING_STEPS, 1) if self.horizon else 1
        return min(step / 20, 1) * (1 - (step - 1) / (self.horizon or self.steps)) * cooling

    @property
    def state(self) -> Path:
        return self.folder / f"{self.name}.state"


def fit(module: nn.Module, loss: Callable[[np.random.Generator], Tensor], run: Run, rate: float = 0.01) -> None:
    """Minimise `loss`, going on from the run's saved state if there is one.

    Each step's randomness depends only on its number, so an interrupted run ends with the same weights.
    Matrices and kernels take Muon's orthogonalised steps, since Adam alone stalls on these deep, narrow
    networks after learning the background. Everything else takes Adam's.
    """
    parameters = dict(module.named_parameters())
    matrices = {name: p for name, p in parameters.items() if p.ndim > 1 and name.endswith("weight")}
    momenta = {name: torch.zeros_like(p) for name, p in matrices.items()}
    others = [p for name, p in parameters.items() if name not in matrices]
    adam = torch.optim.Adam([{"params": others}], betas=(0.9, 0.99))
    done = 0
    if run.state.exists():
        state = torch.load(run.state, weights_only=True)
        module.load_state_dict(state["weights"])
        adam.load_state_dict(state["adam"])
        done, momenta = state["step"], state["momenta"]

    began, losses = time.monotonic(), []
    for step in range(done + 1, run.steps + 1):
        torch.manual_seed(step)
        module.zero_grad()
        value = loss(np.random.default_rng(step))
        value.backward()
        nn.utils.clip_grad_norm_(parameters.values(), 1.0)
        pace = rate * run.pace(step)
        adam.param_groups[0]["lr"] = 0.3 * pace
        adam.step()
        for name, matrix in matrices.items():
            _muon_step(matrix, momenta[name], pace)

        losses.append(value.item())
        if step % _REPORT_EVERY == 0 or step == run.steps:
            seconds = time.monotonic() - began
            print(f"{run.name} {step}/{run.steps}: loss {np.mean(losses):.5f}, {seconds:.0f} s", flush=True)
            losses.clear()
            state = {"step": step, "weights": module.state_dict(), "momenta": momenta, "adam": adam.state_dict()}
            with replacing(run.state) as partial:
                torch.save(state, partial)


@contextmanager
def reproducibly() -> Iterator[None]:
    """From a fixed seed, on one thread. Sums round differently on more, so for speed run stages side by side."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            yield
    finally:
        torch.set_num_threads(threads)


def mixed_precision() -> torch.autocast:
    """Faster on CPUs that have bfloat16 units, and the weights are stored in bfloat16 anyway."""
    return torch.autocast("cpu", torch.bfloat16)


@torch.no_grad()
def silence(module: nn.Module, *suffixes: str) -> None:
    """Zero the layers whose names end so. A residual block whose last layer is zero starts as a copy."""
    for name, layer in module.named_modules():
        if name.endswith(suffixes):
            for parameter in layer.parameters():
                parameter.zero_()


@torch.no_grad()
def _muon_step(matrix: Tensor, momentum: Tensor, rate: float) -> None:
    if matrix.grad is None:
        return
    momentum.lerp_(matrix.grad, 0.1)
    update = matrix.grad.lerp(momentum, 0.9).flatten(1)
    rows, columns = update.shape
    x = update.T if rows > columns else update
    x = (x / (x.norm() + 1e-12)).bfloat16()
    for _ in range(5):  # Newton-Schulz iteration: every singular value goes to about 1.
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    update = x.T if rows > columns else x
    matrix.sub_(update.reshape(matrix.shape), alpha=rate * max(1, rows / columns) ** 0.5)
