"""Our gate, which the paper does not have: the vision tower stops seeing the concept."""
