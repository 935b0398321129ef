"""From a name to an edit: TPAS, the projector, DCSI's training and its losses, and our gate."""
