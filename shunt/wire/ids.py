"""Session and agent ids, which shunt keeps only as hashes, and the ids of models and replies."""

import hashlib
import secrets

# Marks a level as the user's selection, even if it equals the client's default.
EFFORT_HEADER = "x-shunt-selected-effort"


def hashed(raw_id: str | None) -> str | None:
    """The short hash that identifies a session or an agent everywhere in shunt."""
    return hashlib.sha256(raw_id.encode(errors="replace")).hexdigest()[:12] if raw_id else None


def plain_id(model: str) -> str:
    """Without the suffix by which Claude Code asks for the long context window."""
    return model[:-4] if model[-4:].lower() == "[1m]" else model


def unique_reply_id(given: object) -> str:
    """Add a random suffix: clients merge replies that share an id, and some servers reuse ids.

    The upstream's id stays in front, so that the reply can be found in the vendor's logs.
    """
    stem = given.removeprefix("msg_")[:40] if isinstance(given, str) else ""
    return f"{stem}_{secrets.token_hex(8)}".lstrip("_")
