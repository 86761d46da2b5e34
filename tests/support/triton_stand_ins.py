"""Stand-ins for a card under our Triton kernels: the interpreter for their values, and the compiler for their code.

The compiler needs no card when it is told which one to compile for, and Triton's wheel brings `cuobjdump`.
"""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import pytest
import torch

import ltxchain

# By compute capability: the most shared memory that a block of threads may have, in bytes.
CARDS = {86: 101_376, 89: 101_376, 90: 232_448, 120: 101_376}
_LONGEST_SHORT_SUM = 128  # terms of an fp8 product, between additions to the float32 total

# On Linux a missing Triton is a failure, so that these tests cannot be skipped unnoticed.
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="Triton is made only for Linux")


def our_kernels():
    """The name of each kernel in the package that Python launches, as against those that other kernels call."""
    from triton.runtime.jit import KernelInterface

    package = Path(ltxchain.__file__).parent
    names = set()
    for path in package.rglob("*.py"):
        if re.search(r"^\s*(import|from) triton\b", source := path.read_text(), re.MULTILINE):
            module = import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
            kernels = [name for name, value in vars(module).items() if isinstance(value, KernelInterface)]
            names |= {name for name in kernels if not re.search(rf"(?<!def )\b{name}\(", source)}
    return names


@contextmanager
def interpreter():
    """Gives a function that makes a call in a process where Triton interprets, as if for a GeForce card.

    Triton settles that as it is imported, and the interpreter rewrites its language in place.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with patch.dict(os.environ, TRITON_INTERPRET="1"):
            pool.submit(_round_as_a_card_does).result()
        pool.submit(_skip_wasted_work).result()
        yield lambda function, *arguments: pool.submit(_as_on_a_geforce, function, *arguments).result()


def _as_on_a_geforce(function, *arguments):
    with _with_properties_of(89):
        return function(*arguments)


def _with_properties_of(card):
    properties = SimpleNamespace(shared_memory_per_block_optin=CARDS[card])
    return patch("torch.cuda.get_device_properties", return_value=properties)


def _round_as_a_card_does():
    """The interpreter multiplies bf16's bits as integers, truncates to bf16, and loses a carry as it rounds to fp8."""
    import numpy
    import triton.language as tl
    from triton.runtime import interpreter

    dtypes = {tl.float32: torch.float32, tl.bfloat16: torch.bfloat16, tl.float8e4nv: torch.float8_e4m3fn}
    bits = {4: torch.uint32, 2: torch.uint16, 1: torch.uint8}

    def converted(values, source, target, rounding=None):
        result = torch.from_numpy(numpy.array(values)).view(dtypes[source]).to(dtypes[target])
        return result.view(bits[result.itemsize]).numpy()

    def dot(builder, left, right, total, *precision):
        # Float64 holds any sum of 8-bit integers exactly, and NumPy is far faster in it.
        sides = [
            x.data if x.dtype.is_int() else converted(x.data, x.dtype, tl.float32).view("f4") for x in (left, right)
        ]
        product = numpy.matmul(*sides, dtype="f8").astype(total.data.dtype)
        return interpreter.TensorHandle(product + total.data, total.dtype.scalar)

    interpreter._convert_float = converted
    interpreter.InterpreterBuilder.create_dot = dot


def _skip_wasted_work():
    """The interpreter rewrites the language at each call in a kernel, and works out overflows that it never reports."""
    from triton.runtime import interpreter

    rewrite = cache(interpreter._patch_lang)

    def once(function):
        rewrite(function)
        return SimpleNamespace(restore=lambda: None)

    interpreter._patch_lang = once
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=False)


@contextmanager
def launches(names):
    """In the interpreter's process: adds the name of each kernel that runs to the set `names`."""
    from triton.runtime.interpreter import InterpretedFunction

    run = InterpretedFunction.run

    def noting(kernel, *arguments, **named):
        names.add(kernel.__name__)
        return run(kernel, *arguments, **named)

    with patch.object(InterpretedFunction, "run", noting):
        yield names


class Variant(NamedTuple):
    name: str
    arguments: dict
    faults: list[str]


def compiled_for(card, work):
    """Each variant of a kernel that `work` launches, compiled for that card and not run. Tensors can be on `meta`.

    Of products that differ only in their layer's size, the first stands for all, since each takes over a second.
    """
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import JITFunction

    driver = SimpleNamespace(
        get_current_device=lambda: f"sm_{card}",  # Triton keeps each device's kernels apart.
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", card, 32),
    )
    variants, run = {}, JITFunction.run

    def compile_only(kernel, *arguments, grid, warmup, **named):
        given = dict(zip(kernel.arg_names, arguments, strict=False)) | named
        # Constants are named in capitals. Of any other argument only the type matters.
        kinds = {
            name: value if name.isupper() or name.startswith("num_") else getattr(value, "dtype", type(value))
            for name, value in given.items()
        }
        key = kernel.__name__, *(kind for name, kind in kinds.items() if name not in ("IN", "OUT"))
        if key not in variants:
            compiled = run(kernel, *arguments, grid=grid, warmup=True, **named)
            variants[key] = Variant(kernel.__name__, kinds, list(_faults(compiled, card)))

    with (
        patch.object(JITFunction, "run", compile_only),
        patch.object(triton.runtime.driver, "_active", driver),
        _with_properties_of(card),
    ):
        work()
    return list(variants.values())


def _faults(compiled, card):
    from triton import knobs

    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(compiled.asm["cubin"])
        command = [knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if stack := int(re.search(r"STACK:(\d+)", usage)[1]):
        yield f"spills {stack} bytes"
    if compiled.metadata.shared > CARDS[card]:
        yield f"needs {compiled.metadata.shared} bytes of shared memory"
    if "tt.dot" in compiled.asm["ttir"] and not re.search(r"\b(mma\.sync|wgmma\.mma_async)", compiled.asm["ptx"]):
        yield "multiplies with no tensor instruction"
    for terms in re.findall(r"maxNumImpreciseAcc = (\d+)", compiled.asm["ttir"]):
        if int(terms) > _LONGEST_SHORT_SUM:
            yield f"sums up to {terms} fp8 terms in the short accumulator"
