"""CPU tensors that say they are on CUDA, and that refuse what CUDA tensors refuse.

They show that work is put on the right device. They show nothing of a real card's kernels, speed or memory.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
MIXING_ALLOWED = {"copy_", "_has_compatible_shallow_copy_type", "backward", "grad", "__set__", "expand_as", "view_as"}


def on_cuda(tensor):
    """The mark is on the storage, so views and parameters share it."""
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "pretends", False)


def mark(value):
    if isinstance(value, torch.Tensor):
        value.untyped_storage().pretends = True
    return value


def is_cuda(place):
    return str(place).startswith("cuda")


class PretendCuda(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(name, args, kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        there = any(map(on_cuda, tensors))
        if there and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if there and name not in MIXING_ALLOWED:
            self._check_together(name, args, tensors)
        if (wanted := kwargs.get("device")) is not None:
            there = is_cuda(wanted)
            kwargs["device"] = "cpu" if there else wanted
        if there and kwargs.get("generator") is not None:
            raise RuntimeError(f"{name} on CUDA was given a generator of the CPU")
        result = func(*args, **kwargs)
        if name in MIXING_ALLOWED - {"grad"}:
            return result
        if there:
            for leaf in result if isinstance(result, tuple) else tree_leaves(result):
                mark(leaf)
        return result

    def _attribute(self, func, tensor):
        value, name = func(tensor), getattr(func.__self__, "__name__", "")
        if not on_cuda(tensor):
            return value
        return {"device": CUDA, "is_cuda": True, "is_cpu": False}.get(name, mark(value))

    def _move(self, name, args, kwargs):
        tensor, *rest = args
        places = [name] if name in ("cpu", "cuda") else [*rest, kwargs.get("device")]
        places = ["cuda" if isinstance(p, torch.Tensor) and on_cuda(p) else getattr(p, "device", p) for p in places]
        places = [place for place in places if isinstance(place, str | torch.device)]
        there = is_cuda(places[0]) if places else on_cuda(tensor)
        kinds = [getattr(given, "dtype", given) for given in (*rest, kwargs.get("dtype"))]
        dtype = next((kind for kind in kinds if isinstance(kind, torch.dtype)), tensor.dtype)
        moved = tensor.to(dtype, copy=there != on_cuda(tensor) or kwargs.get("copy", False))
        return mark(moved) if there else moved

    def _check_together(self, name, args, tensors):
        """CUDA accepts a single number from the CPU, and indices from it."""
        if name in ("__getitem__", "__setitem__") and on_cuda(args[0]):
            return
        if any(tensor.ndim and not on_cuda(tensor) for tensor in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
