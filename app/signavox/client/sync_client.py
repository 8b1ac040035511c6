"""The synchronous client, which runs `AsyncClient` on a background event loop thread."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any, Concatenate, Self, Unpack

from anyio.from_thread import BlockingPortal, start_blocking_portal
from numpy.typing import ArrayLike

from signavox.client.arguments import DEFAULT_URL, GlossArguments, SessionOptions
from signavox.client.async_client import AsyncClient
from signavox.client.conversation import AsyncConversation
from signavox.client.reply import AsyncReply
from signavox.protocol.messages import Block, ResponseDone, ResponseSign, SessionReady


class _SyncWrapper[Wrapped]:
    def __init__(self, wrapped: Wrapped, portal: BlockingPortal) -> None:
        self._wrapped, self._portal = wrapped, portal


def _make_sync[Wrapped, **Params, Result](
    method: Callable[Concatenate[Wrapped, Params], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[_SyncWrapper[Wrapped], Params], Result]:
    @wraps(method)
    def call_method(
        self: _SyncWrapper[Wrapped], /, *args: Params.args, **kwargs: Params.kwargs
    ) -> Result:
        result: Result = self._portal.call(partial(method, self._wrapped, *args, **kwargs))
        return result

    return call_method


class Reply(_SyncWrapper[AsyncReply]):
    """An iterable of blocks. A caption is added to `signs` before its first block."""

    def __init__(self, wrapped: AsyncReply, portal: BlockingPortal) -> None:
        super().__init__(wrapped, portal)
        self.id, self.warnings, self.understood = wrapped.id, wrapped.warnings, wrapped.understood
        self.source, self.answer = wrapped.source, wrapped.answer

    wait_for_block = _make_sync(AsyncReply.wait_for_block)
    clip = _make_sync(AsyncReply.clip)

    @property
    def signs(self) -> list[ResponseSign]:
        return self._wrapped.signs

    @property
    def done(self) -> ResponseDone | None:
        return self._wrapped.done

    def __iter__(self) -> Iterator[Block]:
        index = 0
        while block := self.wait_for_block(index):
            yield block
            index += 1


class Conversation(_SyncWrapper[AsyncConversation]):
    """The synchronous counterpart of `AsyncConversation`, created by `Client.converse`."""

    update = _make_sync(AsyncConversation.update)
    send = _make_sync(AsyncConversation.send)
    send_face = _make_sync(AsyncConversation.send_face)
    next_event = _make_sync(AsyncConversation.next_event)
    poll_events = _make_sync(AsyncConversation.poll_events)
    commit = _make_sync(AsyncConversation.commit)
    cancel = _make_sync(AsyncConversation.cancel)
    clear = _make_sync(AsyncConversation.clear)
    reset = _make_sync(AsyncConversation.reset)

    @property
    def session(self) -> SessionReady:
        return self._wrapped.session

    def ask(
        self,
        frames: ArrayLike | None = None,
        *,
        text: str | None = None,
        glosses: str | list[str] | None = None,
    ) -> Reply:
        ask = partial(self._wrapped.ask, frames, text=text, glosses=glosses)
        return Reply(self._portal.call(ask), self._portal)

    def say(self, text: str | None = None, **glosses: Unpack[GlossArguments]) -> Reply:
        return Reply(self._portal.call(partial(self._wrapped.say, text, **glosses)), self._portal)

    def next_reply(self) -> Reply:
        return Reply(self._portal.call(self._wrapped.next_reply), self._portal)


class Client(_SyncWrapper[AsyncClient]):
    """The synchronous counterpart of `AsyncClient`. Use a `with` block, or call `close`."""

    def __init__(
        self, url: str = DEFAULT_URL, api_key: str | None = None, timeout: float = 60
    ) -> None:
        wrapped = AsyncClient(url, api_key=api_key, timeout=timeout)
        self._exit_stack = ExitStack()
        super().__init__(wrapped, self._exit_stack.enter_context(start_blocking_portal()))
        self._exit_stack.enter_context(self._portal.wrap_async_context_manager(wrapped))

    gloss = _make_sync(AsyncClient.gloss)
    compose = _make_sync(AsyncClient.compose)
    compose_file = _make_sync(AsyncClient.compose_file)
    recognize = _make_sync(AsyncClient.recognize)

    @contextmanager
    def converse(self, **options: Unpack[SessionOptions]) -> Iterator[Conversation]:
        with self._portal.wrap_async_context_manager(self._wrapped.converse(**options)) as wrapped:
            yield Conversation(wrapped, self._portal)

    def close(self) -> None:
        self._exit_stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: Any) -> None:
        # Passing `exc_info` makes the portal cancel a call that Ctrl-C interrupted.
        self._exit_stack.__exit__(*exc_info)
