"""OpenAI's Responses API, to and from Messages."""
