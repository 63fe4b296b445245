"""What the Chat Completions and Responses translators share."""
