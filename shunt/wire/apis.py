"""The three APIs, by the `kind` that names them in the config."""

from shunt.wire.api import Inbound
from shunt.wire.chat.inbound import ChatInbound
from shunt.wire.chat.upstream import write_request as write_chat
from shunt.wire.messages_api import MessagesInbound
from shunt.wire.responses.inbound import ResponsesInbound
from shunt.wire.responses.upstream import write_request as write_responses

TOKEN_COUNT_PATH = "/v1/messages/count_tokens"

INBOUND_BY_PATH: dict[str, type[Inbound]] = {
    "/v1/messages": MessagesInbound,
    TOKEN_COUNT_PATH: MessagesInbound,
    "/v1/responses": ResponsesInbound,
    "/v1/chat/completions": ChatInbound,
}

# These write a Messages request in an upstream's own API.
TRANSLATORS = {"responses": write_responses, "chat": write_chat}
