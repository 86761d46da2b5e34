"""The kinds of change that a LoRA file makes to one tensor."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ltxchain.checkpoint.formats.stored import Stored
from ltxchain.checkpoint.formats.tensor_file import TensorFile

# Changes float32 rows of the tensor in place. It is also given the number of the first.
Change = Callable[[Tensor, int], object]
Alpha = Stored | float | None  # its own tensor, the file's one value, or none


@dataclass(frozen=True)
class Adapter:
    file: TensorFile
    strength: float

    @property
    def shape(self) -> tuple[int, ...] | None:
        """Of the change. None if its factors do not go together."""
        raise NotImplementedError

    def load(self, device: torch.device) -> Change:
        raise NotImplementedError

    def _scale(self, alpha: Alpha, rank: int) -> float:
        value = float(alpha.read()) if isinstance(alpha, Stored) else alpha
        return self.strength * (1 if value is None else value / rank)


@dataclass(frozen=True)
class LowRank(Adapter):
    factors: tuple[Stored, ...]  # [out, rank] and [rank, in]
    alpha: Alpha

    @property
    def shape(self) -> tuple[int, ...] | None:
        return _product_shape(self.factors) if len(self.factors) == 2 else None

    @property
    def rank(self) -> int:
        return self.factors[1].shape[0]

    @property
    def scale(self) -> float:
        """Of the factors' product. It may be read from the file."""
        return self._scale(self.alpha, self.rank)

    def load(self, device: torch.device) -> Change:
        up, down = (factor.read().to(device).float() for factor in self.factors)
        scale = self.scale
        return lambda rows, first: rows.addmm_(up[first : first + len(rows)], down, alpha=scale)


@dataclass(frozen=True)
class Kronecker(Adapter):
    """LoKr. Each side is one matrix, or two to multiply."""

    outer: tuple[Stored, ...]
    inner: tuple[Stored, ...]
    alpha: Alpha

    @property
    def shape(self) -> tuple[int, ...] | None:
        outer = _product_shape(self.outer)
        inner = _product_shape(self.inner)
        return (outer[0] * inner[0], outer[1] * inner[1]) if outer and inner else None

    def load(self, device: torch.device) -> Change:
        # Alpha counts only where there is a rank to divide it by.
        ranks = [side[0].shape[1] for side in (self.inner, self.outer) if len(side) == 2]
        outer = _product(self.outer, device) * (self._scale(self.alpha, ranks[0]) if ranks else self.strength)
        inner = _product(self.inner, device)

        def change(rows: Tensor, first: int) -> None:
            numbers = torch.arange(first, first + len(rows), device=device)
            grid = rows.view(len(rows), outer.shape[1], inner.shape[1])
            grid.addcmul_(outer[numbers // len(inner), :, None], inner[numbers % len(inner), None, :])

        return change


@dataclass(frozen=True)
class Difference(Adapter):
    difference: Stored

    @property
    def shape(self) -> tuple[int, ...]:
        return self.difference.shape

    def load(self, device: torch.device) -> Change:
        return lambda rows, first: rows.add_(
            self.difference.float_rows(first, first + len(rows), device), alpha=self.strength
        )


def _product_shape(factors: tuple[Stored, ...]) -> tuple[int, int] | None:
    if not factors or any(len(factor.shape) != 2 or 0 in factor.shape for factor in factors):
        return None
    if len(factors) == 2 and factors[0].shape[1] != factors[1].shape[0]:
        return None
    return factors[0].shape[0], factors[-1].shape[1]


def _product(factors: tuple[Stored, ...], device: torch.device) -> Tensor:
    matrices = [factor.read().to(device).float() for factor in factors]
    return matrices[0] @ matrices[1] if len(matrices) == 2 else matrices[0]
