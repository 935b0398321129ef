"""Pictures: reading them, where pools of them come from, and what is cached about them."""
