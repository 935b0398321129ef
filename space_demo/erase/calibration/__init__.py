"""What is learnt once for each model, from general photos."""
