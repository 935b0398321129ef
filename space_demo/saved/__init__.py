"""What is saved and handed over: the erasure, its adapter, its card and its exports."""
