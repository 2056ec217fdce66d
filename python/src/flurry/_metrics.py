"""The figures that the user's code gives, in the forms that it may give them."""

import inspect
import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from flurry._library import InvalidError

_COUNT_KEYS = ("samples", "count")


def read_number(name: object, value: Any) -> float:
    """Takes a NumPy or PyTorch scalar too."""
    try:
        if isinstance(name, str) and not isinstance(value, str | bytes):
            return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        pass
    raise InvalidError(f"a metric is one number with a name, but {name!r} is {value!r:.80}")


def read_count(what: str, value: Any) -> int:
    try:
        if 0 <= (count := operator.index(value)) < 2**63:
            return count
    except TypeError:
        pass
    raise InvalidError(f"{what} must be a whole number from 0 up, not {value!r:.80}")


def read_scores(result: object) -> tuple[dict[str, float], int | None]:
    """What `evaluate` returned: its means, and the number of samples if it gave one."""
    means: dict[str, float] = {}
    count = None
    for place, part in enumerate(result if isinstance(result, tuple | list) else [result]):
        if isinstance(part, Mapping):
            for name, value in part.items():
                if name in _COUNT_KEYS:
                    count = read_count(f"evaluate's {name!r}", value)
                elif value is not None:
                    means[name] = read_number(name, value)
        elif place > 0:
            hint = "several metrics go in a dict; a number after the first counts the samples, and"
            count = read_count(f"in what evaluate returns, {hint}", part)
        elif part is not None:
            means["loss"] = read_number("loss", part)
    return means, count


def bind_evaluation(evaluate: Callable[..., object], model: object) -> Callable[[], object]:
    """Gives it the model only if it needs an argument."""
    if not callable(evaluate):
        raise InvalidError(f"evaluate must be a function, not {evaluate!r:.80}")
    signature = inspect.signature(evaluate)
    for arguments in ((), (model,)):
        try:
            signature.bind(*arguments)
        except TypeError:
            continue
        return partial(evaluate, *arguments)
    raise InvalidError(f"evaluate must take the model or nothing, not {signature}; wrap it in a lambda")
