"""Reading a daemon's capture, with events in the order that the daemon handled them."""

from collections.abc import Iterator
from dataclasses import replace
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

from msgspec import Struct

from shunt.features.workspace import Workspace, read_workspace, shown_name
from shunt.replay.capture_line import FORMAT_VERSION, CaptureLine, EventOrder
from shunt.replay.lines import LineReader, UnreadableTranscript, unix_time
from shunt.replay.recorded import ClientInfo, Phase, RecordedTurn, TurnEvent
from shunt.routing.session import decode_state
from shunt.routing.turn import read_turn
from shunt.wire import jsonio
from shunt.wire.apis import INBOUND_BY_PATH, TOKEN_COUNT_PATH
from shunt.wire.errors import ApiError
from shunt.wire.request import Request
from shunt.wire.usage import Usage

_IN_MEMORY_BYTES = 16 * 1024 * 1024


class _Version(Struct):
    version: int | None = None


class _ScheduledEvent(NamedTuple):
    """One event of a turn. Events are sorted by `run` (one daemon process), then `counter`."""

    run: int
    counter: int
    phase: Phase
    number: int
    offset: int


def read_capture(lines: LineReader) -> Iterator[TurnEvent]:
    # Each line is a whole request, so lines are spooled to disk while their events are sorted.
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
        schedule: list[_ScheduledEvent] = []
        run, decided = 0, set[int]()
        for number, data in lines:
            _check_version(data)
            line = lines.decode(number, data, CaptureLine)
            if not line or _path(line) == TOKEN_COUNT_PATH:
                continue
            if not line.order or line.order.decided in decided:
                run, decided = run + 1, set()
            order = line.order or EventOrder(0, 0 if _served(line) else None)
            decided.add(order.decided)
            offset = spool.tell()
            schedule += [_ScheduledEvent(run, *event, number, offset) for event in _events(order)]
            spool.write(data.rstrip() + b"\n")

        in_flight: dict[int, RecordedTurn] = {}
        for entry in sorted(schedule, key=lambda entry: entry[:2]):
            if entry.phase == "decide":
                spool.seek(entry.offset)
                try:
                    line = jsonio.decode(spool.readline(), CaptureLine)
                    in_flight[entry.number] = _recorded_turn(line)
                except ApiError as error:
                    lines.report_damage(entry.number, str(error))
            if recorded_turn := in_flight.get(entry.number):
                yield entry.phase, recorded_turn
                if entry.phase == "end":
                    del in_flight[entry.number]


def _check_version(data: bytes) -> None:
    # Only the version is decoded, since a newer format may have changed any other field.
    version = jsonio.decode_or(data, _Version, _Version()).version
    if version and version > FORMAT_VERSION:
        raise UnreadableTranscript(
            f"it is a capture of format {version}, and this shunt reads up to {FORMAT_VERSION}; "
            "upgrade shunt"
        )


def _events(order: EventOrder) -> Iterator[tuple[int, Phase]]:
    last = order.decided
    yield last, "decide"
    if order.committed is not None:
        yield (last := max(last, order.committed)), "commit"
    yield max(last, order.recorded or last), "end"


def _path(line: CaptureLine) -> str:
    return line.path.partition("?")[0]


def _served(line: CaptureLine) -> bool:
    if line.order:
        return line.order.committed is not None
    return line.status is None or 200 <= line.status < 300


def _recorded_turn(line: CaptureLine) -> RecordedTurn:
    if not (api := INBOUND_BY_PATH.get(_path(line))):
        raise ApiError(404, f"{line.path[:60]} is not the path of a model request")
    if (time := unix_time(line.time)) is None:
        raise ApiError(400, "its time is not in ISO 8601")
    inbound = api(Request(body := jsonio.split_object(bytes(line.body))))
    if inbound.request.get("model", str) is None:
        raise ApiError(400, "its body names no model")
    headers = {name.lower(): value for name, value in line.headers.items()}
    recorded = Workspace(shown_name(line.project), shown_name(line.branch))
    project, branch = recorded if recorded.project else read_workspace(inbound.request, headers)
    turn = replace(read_turn(inbound, headers, time, body=body), project=project, branch=branch)
    captured = line.version is not None
    if captured:
        turn = replace(
            turn,
            session=line.session,
            agent=line.agent,
            agent_name=line.agent_name,
            client=line.client,
            forced=line.forced,
            over_budget=line.over_budget,
            control=line.control,
            quota=line.quota,
        )
    try:
        states = [(key, state) for key, raw in line.states.items() if (state := decode_state(raw))]
    except ValueError:
        raise ApiError(400, "a session's state in it cannot be read") from None
    usage = line.usage if _served(line) else None
    if estimated := _served(line) and not usage and not captured:
        usage = Usage(turn.needs.tokens)
    return RecordedTurn(
        turn,
        usage,
        estimated=estimated or bool(usage and usage.estimated),
        # Without cache writes, the provider caches all input by itself.
        uncached=usage.input if usage and usage.cache_write else 0,
        served_by=line.target or turn.model,
        new_history=turn.compacted,
        client_info=ClientInfo("anthropic" if inbound.kind == "anthropic" else "responses"),
        captured=captured,
        answers=line.answers,
        held=line.held,
        fell_back=line.fell_back,
        earlier_states=states,
    )
