"""How much input is accepted. A host changes any limit with an environment variable, such as SPACE_MAX_CONCEPTS."""

import os
from dataclasses import dataclass, fields

from space_demo.errors import SpaceError


@dataclass(frozen=True)
class Limits:
    concepts: int = 20
    kept_concepts: int = 200
    concept_characters: int = 80
    message_characters: int = 2_000
    chat_turns: int = 20
    megapixels: int = 120
    upload_megabytes: int = 500
    zip_files: int = 20_000
    unpacked_megabytes: int = 2_000
    queue_length: int = 100
    erasures: int = 20
    idle_minutes: int = 120

    def check(self, name: str, amount: float, subject: str) -> None:
        if amount > (limit := getattr(self, name)):
            raise SpaceError(f"{subject} is over the limit of {limit:,} {name.replace('_', ' ')}.")


LIMITS = Limits(**{f.name: int(os.environ.get(f"SPACE_MAX_{f.name.upper()}", str(f.default))) for f in fields(Limits)})
