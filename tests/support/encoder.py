"""A prefill router's config and checkpoint, and an encoder that counts two words."""

import json

from tests.support.judges import ROUTER
from tests.support.turns import HAIKU, OPUS, entry, keyed
from tests.support.upstream import Raw

PREFILL = f"""{ROUTER}type = "prefill_router"
targets = ["{HAIKU}", "{OPUS}"]
checkpoint = "heads.json"
encoder = "encoder"
"""
# The small model fails wherever a prompt says "design", and the large one never does.
CHECKPOINT = {
    "format_version": 1,
    "encoder": "encoder",
    "size": 2,
    "columns": ["small", "large"],
    "mean_scores": [0.5, 1],
    "heads": [
        {"weights": [-1, 0], "bias": 1, "penalty": 1},
        {"weights": [0, 0], "bias": 1, "penalty": 1},
    ],
}


def with_encoder(config, server, kind="chat"):
    price = "price = { input = 2, output = 0 }\n"
    return config + keyed("bench", server, kind) + entry("encoder", bench="tiny") + price


def write_checkpoint(folder, **changes):
    (folder / "heads.json").write_text(json.dumps(CHECKPOINT | changes))


def embeddings(*vectors, **fields):
    # In reverse, since only the indexes give the order.
    data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)][::-1]
    return Raw(200, {"data": data, "usage": {"prompt_tokens": 500, "total_tokens": 500}} | fields)


def count_words(request):
    """A script. Its vectors are not at unit length."""
    texts = [text.lower() for text in request.json["input"]]
    return embeddings(*([text.count("design") * 7, text.count("rename") * 7] for text in texts))
