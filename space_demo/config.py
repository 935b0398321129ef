"""What a host chooses, by flag or by environment variable, such as SPACE_MODEL."""

from pydantic_settings import BaseSettings, SettingsConfigDict

MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
RETRIEVER = "google/siglip-base-patch16-224"


class Hosting(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SPACE_", env_ignore_empty=True, frozen=True)

    model: str = MODEL
    retriever: str = RETRIEVER
    quantize: str = ""
    device: str = ""
    dtype: str = ""
    pools: str = "starter,groceries,everyday"  # separated by commas; the first is the default
    photos: str = "groceries:test"  # the test sets on offer
    calibration: str = "everyday"  # the general photos that a model other than the default is calibrated on
    login: str = ""  # user:password
    judge: str = ""
    judge_url: str = ""
