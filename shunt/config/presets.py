"""What `provider = "<preset>"` fills in. What each server accepts is in `dialects`."""

from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from shunt.wire.api import Kind

AuthHeader = Literal["bearer", "x_api_key", "api_key"]


class Preset(NamedTuple):
    kind: Kind
    base_url: str
    # None for a server that needs no key: it runs on the user's own machine, or `takes_login`.
    key_variable: str | None
    # The model that `shunt init --preset` writes as the lowest tier.
    model: str
    # The vendor's hosts besides that of `base_url`. A leading dot matches every subdomain.
    other_hosts: tuple[str, ...] = ()
    # The paths at which the vendor serves OpenAI's APIs, and Anthropic's Messages API.
    openai_root: str = "/v1"
    messages_root: str = ""
    # How the key is sent to each API.
    openai_auth: AuthHeader = "bearer"
    messages_auth: AuthHeader = "x_api_key"
    # The variable that holds the address, if each account has its own.
    url_variable: str | None = None
    # It is sent the caller's own login.
    takes_login: bool = False

    @property
    def is_local(self) -> bool:
        return not (self.key_variable or self.takes_login)

    def serves(self, host: str) -> bool:
        if not self.is_local and host == urlsplit(self.base_url).hostname:
            return True
        return any(host.endswith(h) if h[0] == "." else host == h for h in self.other_hosts)


PRESETS = {
    "anthropic": Preset(
        "anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY", "claude-sonnet-5-6"
    ),
    "openai": Preset("responses", "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-5.4-mini"),
    "chatgpt": Preset(
        "responses",
        "https://chatgpt.com/backend-api/codex",
        None,
        "gpt-6-luna",
        openai_root="/backend-api/codex",
        takes_login=True,
    ),
    "azure": Preset(
        "responses",
        "${AZURE_OPENAI_ENDPOINT}",
        "AZURE_OPENAI_API_KEY",
        "gpt-5.4-mini",
        other_hosts=(".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"),
        openai_root="/openai/v1",
        messages_root="/anthropic",
        openai_auth="api_key",
        url_variable="AZURE_OPENAI_ENDPOINT",
    ),
    "openrouter": Preset(
        "chat",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "deepseek/deepseek-v4-flash",
        openai_root="/api/v1",
        messages_root="/api",
    ),
    "deepseek": Preset(
        "chat",
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        "deepseek-v4-flash",
        messages_root="/anthropic",
    ),
    "gemini": Preset(
        "chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "gemini-3.8-flash",
        openai_root="/v1beta/openai",
    ),
    "groq": Preset(
        "chat",
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        "openai/gpt-oss-120b",
        openai_root="/openai/v1",
    ),
    "minimax": Preset(
        "chat",
        "https://api.minimax.io/v1",
        "MINIMAX_API_KEY",
        "MiniMax-M3",
        other_hosts=("api.minimaxi.com",),
        messages_root="/anthropic",
    ),
    "moonshot": Preset(
        "chat",
        "https://api.moonshot.ai/v1",
        "MOONSHOT_API_KEY",
        "kimi-k2.7-code",
        other_hosts=("api.moonshot.cn",),
        messages_root="/anthropic",
        messages_auth="bearer",
    ),
    "ollama": Preset("chat", "http://127.0.0.1:11434/v1", None, "qwen3-coder"),
    "llamacpp": Preset("chat", "http://127.0.0.1:8080/v1", None, "local"),
    "lmstudio": Preset("chat", "http://127.0.0.1:1234/v1", None, "qwen/qwen3-coder-30b"),
    "vllm": Preset("chat", "http://127.0.0.1:8000/v1", None, "Qwen/Qwen3-Coder-30B-A3B-Instruct"),
}


# What `shunt init --profile` can write. The first is the built-in config.
PROFILES = ("balanced", "thrifty", "effort", "stage")


def preset_at(host: str) -> str | None:
    """The name of the preset whose vendor runs this host."""
    return next((name for name, preset in PRESETS.items() if preset.serves(host)), None)
