"""Calling a judge or an encoder: a request of shunt's own, with no credential of the caller's."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import trio

from shunt.config.routers.base import JudgeBounds
from shunt.config.table import Route, RouteTable, Step
from shunt.routing.host import Answer, Question
from shunt.upstream.call import Attempt, UpstreamCall
from shunt.upstream.prepare import ANTHROPIC_VERSION
from shunt.upstream.reply import ErrorResponse, InvalidReply, TooLarge
from shunt.upstream.sender import Sender
from shunt.wire import schemas
from shunt.wire.embeddings import vectors_of
from shunt.wire.errors import ApiError
from shunt.wire.json_values import present
from shunt.wire.jsonio import Json
from shunt.wire.message import text_of
from shunt.wire.messages_api import MessagesInbound
from shunt.wire.request import Request

T = TypeVar("T")

# Room for a vector of 16,384 numbers, written with full precision and indentation.
_MAX_VECTOR_BYTES = 1024 * 1024


@dataclass(frozen=True)
class JudgeClient:
    sender: Sender
    table: RouteTable
    # Each try is appended to this.
    attempts: list[Attempt] = field(default_factory=list)
    # As in `UpstreamCall`.
    accounts: Mapping[str, str] = field(default_factory=dict)

    async def ask(self, question: Question, bounds: JudgeBounds) -> Answer:
        async def verdict() -> Answer:
            route = self.table.resolve(question.judge)
            call = self._call(route, _request(question, route.chain))
            message = await self._send(call, bounds.judge_max_response_bytes)
            return Answer("ok", text_of(message.get("content")))

        return await _within(bounds.judge_timeout_ms, verdict)

    async def encode(self, encoder: str, text: str, timeout_ms: int) -> Answer:
        async def vector() -> Answer:
            return Answer("ok", vector=(await self.vectors(encoder, [text]))[0])

        answer = await _within(timeout_ms, vector)
        if answer.outcome == "upstream_error" and self.attempts:
            return replace(answer, text=self.attempts[-1].cause)
        return answer

    async def vectors(self, encoder: str, texts: Sequence[str]) -> list[list[float]]:
        """One for each text, at unit length. Raises `ApiError`."""
        # The tokens are estimated from these messages, if the upstream reports none.
        messages = [{"role": "user", "content": text} for text in texts]
        call = self._call(
            self.table.resolve(encoder), Request({}).replace(model="", messages=messages)
        )
        limit = _MAX_VECTOR_BYTES * len(texts)
        return vectors_of(await self._send(replace(call, to_encode=texts), limit))

    def _call(self, route: Route, request: Request) -> UpstreamCall:
        return UpstreamCall(
            MessagesInbound(request),
            route,
            self.table.server.timeouts,
            {"anthropic-version": ANTHROPIC_VERSION},
            accounts=self.accounts,
            judge=True,
        )

    async def _send(self, call: UpstreamCall, max_bytes: int) -> Json:
        """The reply as a message. Raises `ApiError`."""
        reply = await self.sender.send(call, self.attempts, failover=False)
        if isinstance(reply, ErrorResponse):
            raise reply.error
        await reply.whole(max_bytes)
        return reply.relay.message


def run_once(table: RouteTable, work: Callable[[JudgeClient], Awaitable[T]]) -> T:
    """For a caller with no event loop."""

    async def with_client() -> T:
        sender = Sender()
        try:
            return await work(JudgeClient(sender, table))
        finally:
            sender.connections.close()

    return trio.run(with_client)


async def _within(timeout_ms: int, get_answer: Callable[[], Awaitable[Answer]]) -> Answer:
    """Any failure becomes the answer's outcome."""
    with trio.move_on_after(timeout_ms / 1000):
        try:
            return await get_answer()
        except TooLarge:
            return Answer("too_large")
        except InvalidReply:
            return Answer("unparseable")
        except ApiError:
            return Answer("upstream_error")
    return Answer("timeout")


def _request(question: Question, chain: tuple[Step, ...]) -> Request:
    """It names no model, so it is adapted to whichever one gets it."""
    schema = question.schema
    if schema and any(step.is_claude for step in chain):
        schema = schemas.for_claude_output(schema)
    elif schema:
        schema = schemas.closed(schema)
    # Many OpenAI-style servers have no switch for thinking, only an effort.
    translated = any(step.upstream.kind != "anthropic" for step in chain)
    output = present(
        format=schema and {"type": "json_schema", "schema": schema},
        effort="low" if translated else None,
    )
    return Request({}).replace(
        model="",
        max_tokens=question.max_tokens,
        system=question.system,
        messages=[{"role": "user", "content": question.text}],
        thinking={"type": "disabled"},
        output_config=output or None,
        temperature=question.temperature,
    )
