"""Reasoning state, kept in the opaque strings that clients send back on the next turn.

Only the account that produced some reasoning can read it, so its signature names that account:
`shunt.<account id>.<payload>`. Claude's own signatures carry no such tag.
"""

import base64

from shunt.wire import jsonio
from shunt.wire.json_values import parse_object
from shunt.wire.jsonio import Json
from shunt.wire.message import THINKING

SIGNATURE_PREFIX = "shunt."
# Used as the account id when the payload is a whole thinking block, with its own signature.
_BLOCK = "block"


def tag_signature(account_id: str, payload: str = "") -> str:
    return f"{SIGNATURE_PREFIX}{account_id}.{payload}"


def untag_signature(signature: object, account_id: str) -> str | None:
    """The payload, or None if `account_id` did not produce this reasoning."""
    prefix = tag_signature(account_id)
    if isinstance(signature, str) and signature.startswith(prefix):
        return signature.removeprefix(prefix)
    return None


def pack_state(account_id: str, state: Json) -> str:
    return tag_signature(account_id, base64.urlsafe_b64encode(jsonio.encode(state)).decode())


def unpack_state(signature: object, account_id: str) -> Json | None:
    """The state, or None if it is damaged or was packed for another account."""
    try:
        return parse_object(base64.urlsafe_b64decode(untag_signature(signature, account_id) or ""))
    except ValueError:
        return None


def pack_block(block: Json) -> str:
    """Includes the text: Claude checks it against the signature, and clients may trim theirs."""
    return pack_state(_BLOCK, block)


def unpack_block(packed: object) -> Json | None:
    block = unpack_state(packed, _BLOCK)
    return block if block and block.get("type") in THINKING else None
