"""Evidence: what the original and the erased model say about the same pictures."""
