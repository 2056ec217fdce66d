"""PyTorch's tensors and modules. This is imported only once the user has imported torch."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from itertools import chain

import torch
from torch import nn

from flurry._library import InvalidError
from flurry._values import Packed, Reader, Span, Value, find_span


class Tensor(Value):
    def __init__(self, name: str, tensor: torch.Tensor) -> None:
        if isinstance(tensor, nn.UninitializedParameter | nn.UninitializedBuffer) or tensor.is_meta:
            raise InvalidError(f"{name} has no values yet; run a lazy module once, or use to_empty, first")
        if tensor.layout != torch.strided or tensor.is_quantized:
            raise InvalidError(f"{name} is sparse or quantised, and Flurry takes only plain tensors")
        self._tensor = tensor
        self.dtype = str(tensor.dtype).removeprefix("torch.")
        self.shape = tuple(tensor.shape)
        self.device = str(tensor.device)
        self.learns = tensor.requires_grad

    def _is_packed(self, dtype: str) -> bool:
        plain = type(self._tensor) in (torch.Tensor, nn.Parameter)
        return plain and self.device == "cpu" and self.dtype == dtype and self._tensor.is_contiguous()

    def _new(self, dtype: str) -> torch.Tensor:
        return torch.empty(self.shape, dtype=getattr(torch, dtype), device="cpu")

    def span(self) -> Span | None:
        width = self._tensor.element_size()
        strides = tuple(stride * width for stride in self._tensor.stride())
        return find_span(self.device, self._tensor.data_ptr(), self.shape, strides, width)

    def load(self, dtype: str, read: Reader) -> None:
        packed = self._tensor if self._is_packed(dtype) else self._new(dtype)
        read(packed.data_ptr(), packed.numel() * packed.element_size())
        if packed is not self._tensor:
            # An expanded tensor has one place for many values, and copy_ refuses to write it more than once.
            once = tuple(slice(None if stride else 1) for stride in self._tensor.stride())
            with torch.inference_mode(self._tensor.is_inference()):
                self._tensor.detach()[once].copy_(packed[once])

    def pack(self, dtype: str) -> Packed:
        packed = self._tensor if self._is_packed(dtype) else self._new(dtype).copy_(self._tensor.detach())
        return Packed(packed.data_ptr(), packed.numel() * packed.element_size(), packed)

    def stamp(self) -> Hashable | None:
        """Batch norm changes its buffers without counting a version, so only parameters have one."""
        tensor = self._tensor
        if (
            self.device == "cpu"
            or not isinstance(tensor, nn.Parameter)
            or self.learns
            or tensor.is_inference()
        ):
            return None
        return tensor.data_ptr(), tensor._version


def named_tensors(module: nn.Module) -> dict[str, torch.Tensor]:
    """The state dict, under the names that it would have without DataParallel or torch.compile."""
    parallel = (nn.DataParallel, nn.parallel.DistributedDataParallel)
    wrappers = [
        f"{path}.".lstrip(".")
        for path, part in module.named_modules(remove_duplicate=False)
        if isinstance(part, parallel)
    ]
    tensors = {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        if not isinstance(tensor, torch.Tensor) or name.endswith("_extra_state"):
            continue
        for path in reversed(wrappers):
            if name.startswith(f"{path}module."):
                name = path + name.removeprefix(f"{path}module.")
        tensors[f".{name}".replace("._orig_mod.", ".")[1:]] = tensor
    return tensors


def refuse_copies(module: nn.Module) -> None:
    """A state dict's hook may hand out a copy, and weights written there would never reach the model."""
    own = list(chain(module.parameters(), module.buffers()))
    identities, addresses = {id(tensor) for tensor in own}, {tensor.data_ptr() for tensor in own}
    for name, tensor in named_tensors(module).items():
        if id(tensor) not in identities and tensor.data_ptr() not in addresses:
            raise InvalidError(
                f"the module's state_dict holds only a copy of {name}, which cannot be changed in place; "
                "pass a dict of the tensors to train, such as dict(model.named_parameters())"
            )


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    try:
        with torch.no_grad():
            module.eval()
            yield
    finally:
        for part, training in modes:  # parents come first, and train() may do more than set the flag
            if part.training != training:
                part.train(training)
