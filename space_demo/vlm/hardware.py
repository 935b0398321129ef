"""Which device and precision to use, and how much fits on it."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import psutil
import torch
from torch import Tensor

from space_demo.errors import SpaceError

GIB = 2**30
DTYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16, "float32": torch.float32}
# Only CUDA's own allocator raises OutOfMemoryError. These are from the CPU's, Apple's, and CUDA's libraries.
_OUT_OF_MEMORY = re.compile(r"DefaultCPUAllocator|bad_alloc|out of memory|Invalid buffer size|_ALLOC_FAILED")


def best_device(name: str | None = None) -> torch.device:
    """The device of that name, or else the fastest that works."""
    if not name:
        if torch.cuda.is_available():
            if not (problem := _too_old(torch.device("cuda"))):
                return torch.device("cuda")
            _warn_once(f"{problem} Using the CPU instead.")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise SpaceError(f"The device must be cpu, cuda, cuda:N or mps, not “{name}”.")
    device = torch.device(name)
    present = {"cpu": 1, "mps": int(torch.backends.mps.is_available()), "cuda": torch.cuda.device_count()}
    if (device.index or 0) >= present[device.type]:
        raise SpaceError(f"There is no device “{name}” that torch {torch.__version__} can use here.")
    if device.type == "cuda" and (problem := _too_old(device)):
        raise SpaceError(problem)
    return device


def best_dtype(device: torch.device) -> torch.dtype:
    """Sixteen bits where the hardware computes them natively: emulated, they are slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    if device.type == "mps":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def dtype_named(name: str) -> torch.dtype:
    if name not in DTYPES:
        raise SpaceError(f"The number type must be one of {', '.join(DTYPES)}, not “{name}”.")
    return DTYPES[name]


def finite(values: Tensor) -> Tensor:
    """The same values, unless they overflowed. Float16 ends at 65,504, and what follows from more is nonsense."""
    if not values.isfinite().all():
        raise SpaceError("The model's numbers overflowed. Start it with --dtype bfloat16 or --dtype float32.")
    return values


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        # Outside a job, ZeroGPU only pretends to have a card, and crashes if CUDA is started.
        share = torch.cuda.get_per_process_memory_fraction(device.index) if torch.cuda.is_initialized() else 1
        allowed = int(total * share)
        return min(free + torch.cuda.memory_reserved(device), allowed) - torch.cuda.memory_allocated(device)
    available = psutil.virtual_memory().available
    if device.type == "mps":  # it shares the machine's memory, and may take only a part
        return min(available, torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return available


def working_bytes(device: torch.device) -> int:
    """The memory that one batch may take. Larger batches gain little, and crowd out other visitors."""
    return min(free_bytes(device) // 2, 4 * GIB if device.type == "cuda" else GIB * 3 // 4)


@contextmanager
def within_memory() -> Iterator[None]:
    """Turn running out of memory into a message, and hand the memory back for the next request."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not isinstance(error, torch.OutOfMemoryError | MemoryError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        error.__traceback__ = None  # its frames hold the tensors that filled the memory
        (torch.mps if torch.backends.mps.is_available() else torch.cuda).empty_cache()
        raise SpaceError("The machine ran out of memory. Try again with fewer concepts or a shorter chat.") from None


def _too_old(card: torch.device) -> str:
    """Each build of torch has code only for cards from some generation on. Older ones fail at the first kernel."""
    built_for = [int(found[1]) for name in torch.cuda.get_arch_list() if (found := re.match(r"sm_(\d+)", name))]
    major, minor = torch.cuda.get_device_capability(card)
    if not built_for or 10 * major + minor >= min(built_for):
        return ""
    return (
        f"The {torch.cuda.get_device_name(card)} is too old for torch {torch.__version__}: its compute capability is "
        f"{major}.{minor}, and this build needs {min(built_for) / 10}. Install a build for an older CUDA to use it."
    )


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
