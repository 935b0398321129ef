"""The paper's: TPAS anchors, the projector, and DCSI's three losses. The model can no longer name the concept."""

from space_demo.erase.losses.l_iso import l_iso
from space_demo.erase.losses.l_orth import l_orth
from space_demo.erase.losses.l_task import l_task
from space_demo.erase.method import Method

PAPER = Method(
    "paper",
    "the paper's: a null-space LoRA on the language model",
    losses={"L_task": l_task, "L_orth": l_orth, "L_iso": l_iso},
    steps=20,
    learning_rate=0.16,
    projector=True,
)
