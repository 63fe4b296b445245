"""OpenAI's Chat Completions API, to and from Messages."""
