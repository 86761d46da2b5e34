"""Functions whose keyword arguments are declared once, in a TypedDict, and still show in `help()`."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, get_args

Function = TypeVar("Function", bound=Callable[..., Any])


def spelt_out(function: Function) -> Function:
    """Put each name of its `**arguments: Unpack[...]` into its signature. None means that one is not given."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    (declared,) = get_args(rest.annotation)
    named = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in declared.__annotations__.items()
    ]
    function.__signature__ = signature.replace(parameters=[*own, *named])  # type: ignore[attr-defined]
    return function
