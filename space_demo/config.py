"""What a host chooses, by flag or by environment variable."""

import os
from dataclasses import dataclass, field

MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
RETRIEVER = "google/siglip-base-patch16-224"
POOLS = "starter,groceries,everyday"


def _env(name: str, default: str) -> str:
    return field(default_factory=lambda: os.environ.get(f"SPACE_{name}") or default)


@dataclass(frozen=True)
class Hosting:
    model: str = _env("MODEL", MODEL)
    retriever: str = _env("RETRIEVER", RETRIEVER)
    quantize: str = _env("QUANTIZE", "")
    pools: str = _env("POOLS", POOLS)  # separated by commas; the first is the default
    photos: str = _env("PHOTOS", "groceries:test")  # the test sets on offer
    login: str = _env("LOGIN", "")  # user:password
    judge: str = _env("JUDGE", "")
    judge_url: str = _env("JUDGE_URL", "")
