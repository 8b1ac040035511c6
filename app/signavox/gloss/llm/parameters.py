"""Request parameters that adapt to the endpoint's rejections and to models that reason."""

import re
from collections.abc import Mapping
from typing import Any

# Servers count reasoning tokens against the completion's limit.
REASONING_TOKEN_BUDGET = 2048
_ADAPTIVE_PARAMETER = re.compile(r"\b(?:max_tokens|temperature|reasoning_effort)\b")


def find_rejected_parameter(error: object) -> str | None:
    """Return the parameter that the `error` member of an HTTP 400 or 422 body rejects."""
    fields = error if isinstance(error, dict) else {"message": error}
    name, message = fields.get("param"), str(fields.get("message"))
    # Proxies omit `param`, but forward the message.
    if not name and (match := _ADAPTIVE_PARAMETER.search(message)):
        name = match[0]
    # vLLM also names `max_tokens` when its value exceeds the context length.
    if name == "max_tokens" and "context length" in message:
        return None
    return name if isinstance(name, str) and re.fullmatch("[a-z_]{1,40}", name) else None


class AdaptiveParameters:
    """Starts with `max_tokens`, because Ollama ignores `max_completion_tokens` without an error.

    Each adaptation is permanent, so a request is resent a bounded number of times.
    """

    def __init__(self, overrides: Mapping[str, Any]) -> None:
        """`overrides` are never adapted. A value of None removes a parameter."""
        self._overrides = overrides
        self._rejected_names: set[str] = set()
        self._model_reasons = False

    def build_parameters(self, max_tokens: int) -> dict[str, Any]:
        limit_name = "max_tokens"
        if "max_tokens" in self._rejected_names or "max_completion_tokens" in self._overrides:
            limit_name = "max_completion_tokens"
        parameters: dict[str, Any] = {"temperature": 0.0, limit_name: max_tokens}
        if self._model_reasons:
            parameters[limit_name] += REASONING_TOKEN_BUDGET
            parameters["reasoning_effort"] = "none"
        parameters = {k: v for k, v in parameters.items() if k not in self._rejected_names}
        return {k: v for k, v in {**parameters, **self._overrides}.items() if v is not None}

    def record_reasoning(self) -> None:
        self._model_reasons = True

    def record_rejection(self, name: str | None, sent_parameters: Mapping[str, Any]) -> None:
        """Record that the endpoint rejected the parameter `name`, or None if it named none."""
        # Servers that do not accept the value "none" report it in many formats.
        name = name or "reasoning_effort"
        if name in sent_parameters and _ADAPTIVE_PARAMETER.fullmatch(name):
            self._rejected_names.add(name)
            # Only reasoning models reject `max_tokens`.
            self._model_reasons |= name == "max_tokens"
