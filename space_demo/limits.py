"""How much is accepted. A host changes any limit with an environment variable, such as SPACE_MAX_CONCEPTS."""

import re
from typing import Annotated

from pydantic import BeforeValidator, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from space_demo.errors import SpaceError

PREFIX = "SPACE_MAX_"


def _without_separators(typed: object) -> str:
    """Only a comma before a group of three digits is a separator: "1,5" is not 15."""
    return re.sub(r",(?=\d{3}\b)", "", str(typed))


type Count = Annotated[PositiveInt, BeforeValidator(_without_separators)]


class Limits(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True)

    concepts: Count = 100
    kept_concepts: Count = 200
    concept_characters: Count = 80
    list_characters: Count = 20_000
    message_characters: Count = 2_000
    chat_turns: Count = 20
    megapixels: Count = 120
    upload_megabytes: Count = 500
    uploads: Count = 4
    zip_files: Count = 20_000
    unpacked_megabytes: Count = 2_000
    queue_length: Count = 300  # a class of 100, whose pages can each wait for an answer, a map and a check
    job_seconds: Count = 300
    erasures: Count = 100
    idle_minutes: Count = 120
    cache_megabytes: Count = 10_000

    def check(self, name: str, amount: float, subject: str) -> None:
        if amount > (limit := getattr(self, name)):
            raise SpaceError(f"{subject} is over the limit of {limit:,} {name.replace('_', ' ')}.")


def read_limits() -> Limits:
    """Every command reads the limits as it starts, so a mistyped one ends it with a line, and no traceback."""
    try:
        return Limits()
    except ValidationError as error:
        variable = PREFIX + str(error.errors()[0]["loc"][0]).upper()
        raise SystemExit(f"space-demo: {variable} must be a whole number above 0, such as 20,000.") from None


LIMITS = read_limits()
