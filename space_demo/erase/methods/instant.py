"""Ours: the gate alone. The model can no longer see the concept."""

from space_demo.erase.gate.gates import Gates
from space_demo.erase.method import Method

INSTANT = Method("instant", "ours: the gate alone, with no training", start=lambda task: Gates.of(task).edit())
