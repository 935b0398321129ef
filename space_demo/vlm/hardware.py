"""Which device and precision to use, and how much fits on it."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from space_demo.errors import SpaceError

GIB = 2**30


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """Sixteen bits where the hardware computes them natively: emulated, they are slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability()[0] >= 8 else torch.float16
    if device.type == "mps":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    return psutil.virtual_memory().available


def working_bytes(device: torch.device) -> int:
    """The memory that one batch may take. Larger batches gain little, and crowd out other visitors."""
    return min(free_bytes(device) // 2, 4 * GIB if device.type == "cuda" else GIB * 3 // 4)


@contextmanager
def within_memory() -> Iterator[None]:
    """Turn running out of memory into a message, and hand the memory back for the next request."""
    try:
        yield
    except (torch.OutOfMemoryError, MemoryError) as error:
        error.__traceback__ = None  # its frames hold the tensors that filled the memory
        torch.cuda.empty_cache()
        raise SpaceError("The machine ran out of memory. Try again with fewer concepts or a shorter chat.") from None
