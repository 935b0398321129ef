"""Both: the paper's training, on a model that already has our gate."""

from dataclasses import replace

from space_demo.erase.methods.instant import INSTANT
from space_demo.erase.methods.paper import PAPER

SPACE = replace(PAPER, name="space", summary="both: our gate, and then the paper's training", start=INSTANT.start)
