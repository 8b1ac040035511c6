"""Settings of the LLM engine and its example retrieval. Inherited by `Settings`."""

from typing import Annotated, Any, Self

import orjson
from pydantic import BaseModel, BeforeValidator, Field, PositiveInt, SecretStr, model_validator
from pydantic_settings import NoDecode

# Ollama's default limit on loading a model.
MODEL_LOAD_TIMEOUT_SECONDS = 300
# Decoding in a validator reports malformed JSON like any other invalid setting.
_JSON_DECODER = BeforeValidator(
    lambda value: orjson.loads(value) if isinstance(value, str) else value
)


class LLMSettings(BaseModel):
    llm_url: str | None = None
    llm_model: str | None = None
    llm_key: SecretStr | None = None
    llm_options: Annotated[dict[str, Any], NoDecode, _JSON_DECODER] = {}
    # If true, the glosses of each turn and response are sent to the LLM for English.
    llm_english: bool = False
    llm_timeout_seconds: float = Field(default=10, gt=0, allow_inf_nan=False)
    llm_concurrency: PositiveInt = 4
    llm_retries: int = Field(default=2, ge=0, le=10)
    ner_model: str | None = None
    splade_model: str | None = None
    reranker_model: str | None = None

    @model_validator(mode="after")
    def _require_model(self) -> Self:
        if self.llm_url and not self.llm_model:
            raise ValueError("llm_model: required when llm_url is set; use the server's model name")
        if self.llm_english and not self.llm_url:
            raise ValueError("llm_url: required when llm_english is true")
        return self

    def extend_default_timeout(self) -> Self:
        """Return settings that wait for a model load, which a command's exit would abort."""
        if "llm_timeout_seconds" in self.model_fields_set:
            return self
        return self.model_copy(update={"llm_timeout_seconds": MODEL_LOAD_TIMEOUT_SECONDS})
