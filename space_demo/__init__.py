"""Erase a visual concept from a vision-language model, with no photo of it."""

import os
from importlib import import_module
from typing import Any

# Where the `kernels` package is installed, bitsandbytes asks the Hub for these, with no timeout. Pointed at a place
# that does not hold them, it uses its own code at once.
_KERNELS = ("kernels-community/quantization-bitsandbytes", "kernels-community/bitsandbytes-mps")
os.environ.setdefault("LOCAL_KERNELS", ":".join(f"{kernel}=/dev/null" for kernel in _KERNELS))

_HOMES = {
    "Space": "api",
    "Settings": "erase.settings",
    "Method": "erase.method",
    "METHODS": "erase.methods",
    "add_method": "erase.methods",
    "Erasure": "saved.erasure",
    "Scope": "scoring.evaluation",
    "Plan": "scoring.comparing",
    "compare": "scoring.comparing",
    "SpaceError": "errors",
    "export_gguf": "saved.export",
    "export_merged": "saved.export",
    "load_erasure": "saved.export",
    "model_card": "saved.card",
    "push_erasure": "saved.sharing",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    """Import on first use: torch takes seconds, and on ZeroGPU it must not come before `spaces`."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"space_demo.{_HOMES[name]}"), name)
