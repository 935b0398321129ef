"""Where an erasure would fire on a photo, before it is made."""

from torch import Tensor

from space_demo.erase.gate import Gates
from space_demo.erase.task import Task
from space_demo.erase.tpas import Selection
from space_demo.pool.retriever import Retriever
from space_demo.progress import finish
from space_demo.scoring.inspection import as_grid
from space_demo.vlm.model import VLM

BRIGHTEST = 3.0  # standard deviations over a threshold


def firing(vlm: VLM, retriever: Retriever, selection: Selection, features: Tensor) -> Tensor:
    """[side, side] for one photo's features: 0 up to a gate's threshold, and then up to 1 as its write grows."""
    gates = Gates(finish(Task.of(vlm, retriever, selection, selection.settings)))
    excess = gates.readings(features.flatten(0, -2)) - gates.thresholds
    return as_grid((excess.amax(1) / BRIGHTEST).clamp(0, 1))
