"""Asking an encoder for the vectors of training prompts, with errors for a person to act on."""

import time
from collections.abc import Callable, Sequence

from shunt.config.table import RouteTable
from shunt.failure import Failure
from shunt.upstream.judge import run_once
from shunt.upstream.reply import InvalidReply
from shunt.wire.errors import ApiError

_NO_ENDPOINT_STATUSES = (404, 405, 501)
# A rate limit, and a server that is still loading its model.
_PASSING_STATUSES = (429, 503)
_RETRY_SECONDS = (1, 2, 4, 8, 16, 32)


def encode_batch(
    table: RouteTable, encoder: str, note: Callable[[str], None], texts: Sequence[str]
) -> list[list[float]]:
    """A unit vector for each text. Blocks, and raises `Failure`. `note` is told of each retry."""
    waits = iter(_RETRY_SECONDS)
    while True:
        try:
            return run_once(table, lambda client: client.vectors(encoder, texts))
        except InvalidReply:
            raise Failure(
                f'the encoder "{encoder}" did not give one vector for each text'
            ) from None
        except ApiError as error:
            problem = f'the encoder "{encoder}" failed with {error.status}: {error.message[:500]}'
            if error.status in _NO_ENDPOINT_STATUSES:
                problem += (
                    "\nIts upstream must answer /v1/embeddings, as "
                    "`llama-server --embeddings --pooling last` does."
                )
            if error.status not in _PASSING_STATUSES or not (seconds := next(waits, None)):
                raise Failure(problem) from None
        note(f"warning: {problem}; trying again in {seconds} s")
        time.sleep(seconds)
