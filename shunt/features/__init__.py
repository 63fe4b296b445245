"""What a conversation shows, read the same way for every router and every host."""
