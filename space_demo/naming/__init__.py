"""Names: reading what was typed, what it means, and when a text says it."""
