"""The method: anchors, null space, closed-form start, DCSI training, and the baselines."""
