"""Where a gate would fire on a photo, before it is made."""

from torch import Tensor

from space_demo.erase.gate.gates import Gates
from space_demo.erase.selection import Selection
from space_demo.erase.task import Task
from space_demo.pool.retriever import Retriever
from space_demo.progress import finish
from space_demo.vlm.model import VLM
from space_demo.vlm.tail import as_grid

BRIGHTEST = 2.0  # standard deviations over a threshold


def firing(vlm: VLM, retriever: Retriever, selection: Selection, features: Tensor) -> Tensor:
    """[side, side] for one photo's features: 0 up to a gate's threshold, and then up to 1 as its write grows."""
    gates = Gates.of(finish(Task.of(vlm, retriever, selection, selection.settings)))
    return as_grid((gates.excess(features.flatten(0, -2)).amax(1) / BRIGHTEST).clamp(max=1))
