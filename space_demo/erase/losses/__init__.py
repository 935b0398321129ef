"""DCSI's three losses, one a file."""
