"""Sends the LLM's English after the rule-based English, so that no turn waits for the LLM."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from signavox.lexicon.sentence import Sentence
from signavox.protocol.messages import EnglishUpdated
from signavox.translate import Translator


class EnglishUpdater:
    """Keeps at most one pending request for the user's turn, and one for the response."""

    def __init__(
        self, translator: Translator, send_message: Callable[[EnglishUpdated], Awaitable[None]]
    ) -> None:
        self._translator, self._send_message = translator, send_message
        self._tasks: dict[bool, asyncio.Task[None]] = {}

    def request_update(
        self, sentences: Sequence[Sentence], english: str, response_id: int | None = None
    ) -> None:
        is_response = response_id is not None
        if task := self._tasks.pop(is_response, None):
            task.cancel()
        if english and self._translator.has_llm_english:
            coroutine = self._send_update(sentences, english, response_id)
            self._tasks[is_response] = asyncio.create_task(coroutine)

    def cancel_turn_update(self) -> None:
        """Call before the next `turn.understood`, to which a client would apply a late update."""
        if task := self._tasks.pop(False, None):
            task.cancel()

    def cancel_updates(self) -> None:
        while self._tasks:
            self._tasks.popitem()[1].cancel()

    async def _send_update(
        self, sentences: Sequence[Sentence], english: str, response_id: int | None
    ) -> None:
        text = await self._translator.fetch_llm_english(sentences)
        if text and text != english:
            await self._send_message(EnglishUpdated(english=text, response_id=response_id))
