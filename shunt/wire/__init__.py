"""The Messages, Responses and Chat Completions wire formats. No I/O happens here."""
