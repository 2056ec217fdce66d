"""The user's model: its tensors, their names in the job, and moving their values in and out."""

import os
import sys
from collections.abc import Container, Hashable, Mapping, MutableMapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from flurry._library import FROZEN, Client, InvalidError, Job
from flurry._values import TYPES, Array, Span, Value


def _is_torch(thing: object, kind: str) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(thing, torch.Tensor if kind == "Tensor" else torch.nn.Module)


def _store(model: Any, name: str, array: object) -> None:
    model[name] = array


def _wrap(model: object, name: object, value: Any) -> Value:
    if not isinstance(name, str):
        raise InvalidError(f"a model's keys must be strings, not {name!r}")
    if not _is_torch(value, "Tensor"):
        return Array(name, value, partial(_store, model, name))
    from flurry._torch import Tensor

    return Tensor(name, value)


def _find_values(model: Any) -> dict[str, Value]:
    """Looked up afresh each time, since training may replace an array or move a module."""
    if _is_torch(model, "Module"):
        from flurry._torch import named_tensors

        model = named_tensors(model)
    elif not isinstance(model, Mapping):
        kind = type(model).__name__
        raise InvalidError(f"the model must be a torch.nn.Module or a dict of arrays, not a {kind}")
    return {name: _wrap(model, name, value) for name, value in model.items()}


def _find_ties(values: Mapping[str, Value], kept: Container[str]) -> dict[str, str]:
    """Maps each tensor whose memory is all within one of those `kept` to that one."""
    spans = [(name, span) for name, value in values.items() if (span := value.span())]
    spans.sort(
        key=lambda one: (one[1].device, one[1].start, -one[1].end, one[0] not in kept, not one[1].full)
    )
    ties: dict[str, str] = {}
    seen: dict[tuple[Span, tuple[int, ...]], str] = {}
    owner, around = "", Span("", 0, 0, False, ())
    for name, span in spans:
        view = span, values[name].shape
        if span.device == around.device and span.end <= around.end:
            ties[name] = owner
        elif view in seen:
            ties[name] = seen[view]
        elif name in kept and span.full:
            owner, around = name, span
        elif name in kept:
            seen[view] = name
    return ties


def _unwrapped(name: str) -> str:
    *path, last = name.split(".")
    return ".".join([*(part for part in path if part not in ("module", "_orig_mod")), last])


def _find_names(ours: Mapping[str, object], jobs: Mapping[str, object]) -> dict[str, str]:
    """The job's name for each of ours that it has. Either side may have been inside a wrapper."""
    spare = {_unwrapped(name): name for name in jobs if name not in ours}
    found = {name: name for name in ours if name in jobs}
    for name in ours:
        if name not in found and _unwrapped(name) in spare:
            found[name] = spare.pop(_unwrapped(name))
    return found


class _Link(NamedTuple):
    key: str  # in the model
    name: str  # in the job
    dtype: str
    shape: tuple[int, ...]
    frozen: bool


class Model:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.device = next((one.device for one in _find_values(model).values() if one.device != "cpu"), "cpu")
        self._links: list[_Link] = []
        self._stamps: dict[str, Hashable] = {}
        if _is_torch(model, "Module"):
            from flurry._torch import refuse_copies

            refuse_copies(model)
        elif not isinstance(model, MutableMapping):
            raise InvalidError(f"a {type(model).__name__} cannot be changed in place; pass dict(model)")

    def bind(self, client: Client, job: Job) -> None:
        """Whatever the job has no place for is bound too, so that connecting refuses it by name."""
        values = _find_values(self.model)
        names = _find_names(values, job.kinds)
        ties = _find_ties(values, names)
        built_in = job.recipe["model"]["name"] != "external"
        for key, value in values.items():
            if key not in names and (key in ties or (built_in and key.endswith(".num_batches_tracked"))):
                continue
            name = names.get(key, key)
            client.bind(name, TYPES.get(value.dtype, value.dtype), value.shape)
            self._links.append(_Link(key, name, value.dtype, value.shape, job.kinds.get(name) == FROZEN))
        doubled = [(names[key], names[owner]) for key, owner in ties.items() if key in names]
        for name, owner in doubled:
            if job.kinds[name] != job.kinds[owner]:
                raise InvalidError(
                    f"{name} is tied to {owner}, so model.frozen and model.private must name both or neither"
                )
        for name, owner in doubled[:1]:
            client.log(
                f"warning: {name} is tied to {owner}, but the job carries both; "
                "flurry.save writes starting weights that hold them once"
            )
        for link in [link for link in self._links if link.frozen and values[link.key].learns][:1]:
            client.log(
                f"warning: the job freezes {link.name}, but it requires a gradient; its changes are lost"
            )

    def _each(self) -> list[tuple[_Link, Value]]:
        values = _find_values(self.model)
        for link in self._links:
            if link.key not in values:
                raise InvalidError(f"the model has lost {link.key}")
            if values[link.key].shape != link.shape:
                raise InvalidError(f"{link.key} had shape {link.shape}, and now has {values[link.key].shape}")
        return [(link, values[link.key]) for link in self._links]

    def load(self, client: Client) -> None:
        for link, value in self._each():
            if link.name in self._stamps and self._stamps[link.name] == value.stamp():
                continue
            value.load(link.dtype, partial(client.read, link.name))
            if link.frozen and (stamp := value.stamp()) is not None:
                self._stamps[link.name] = stamp

    def write(self, client: Client) -> None:
        for link, value in self._each():
            if not link.frozen:
                packed = value.pack(link.dtype)
                client.write(link.name, packed.address, packed.size)

    def evaluating(self) -> AbstractContextManager[None]:
        if not _is_torch(self.model, "Module"):
            return nullcontext()
        from flurry._torch import evaluating

        return evaluating(self.model)


def save(model: object, path: "str | os.PathLike[str]") -> None:
    """Writes a module or a dict of arrays as a safetensors file, such as a recipe's `model.weights`.

    Tied weights are written once, under their first name.
    """
    values = _find_values(model)
    ties = _find_ties(values, values)
    client = Client()
    try:
        held = []
        for name, value in values.items():
            if name not in ties:
                held.append(value.pack(value.dtype))
                client.bind(name, TYPES.get(value.dtype, value.dtype), value.shape, held[-1].address)
        client.save(path)
    finally:
        client.close()
