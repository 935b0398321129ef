"""Each sample's one pass through the whole model.

Recent ones are kept, in memory only: every erasure shares the general photos', and an ablation shares most.
"""

import hashlib
import threading
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from torch import Tensor

from space_demo.erase.samples import Role, Sample
from space_demo.vlm.model import VLM
from space_demo.vlm.packed import weights_in
from space_demo.vlm.replay import Recording

SHARE_OF_MODEL = 0.3  # bytes kept for each weight of the language model, whose size a recording's follows
LEAST_BYTES = 2**26

PROMPT_INPUTS = 64  # of each general sample, beside its replies', to make Σ

_recent = WeakKeyDictionary[VLM, LRUCache]()
_lock = threading.Lock()


@dataclass(frozen=True)
class Recorded:
    sample: Sample
    original: Recording
    gated: Recording  # the same, unless a gate fires on the picture

    @classmethod
    def of(cls, vlm: VLM, sample: Sample, layers: int) -> "Recorded":
        original = _recording(vlm, sample, sample.tokens, layers)
        gated = original if sample.gated_tokens is None else _recording(vlm, sample, sample.gated_tokens, layers)
        return cls(sample, original, gated)


def _recording(vlm: VLM, sample: Sample, tokens: Tensor | None, layers: int) -> Recording:
    kept = PROMPT_INPUTS if sample.role == Role.GENERAL else 0
    picture = None if tokens is None else hashlib.sha256(tokens.detach().cpu().numpy().tobytes()).digest()
    key = (picture, *sample.asks, layers, kept)
    with _lock:
        if vlm not in _recent:
            room = LEAST_BYTES + SHARE_OF_MODEL * weights_in(vlm.language)
            _recent[vlm] = LRUCache(room, lambda recording: recording.nbytes)
        recent = _recent[vlm]
        recording = recent.get(key)
    recording = recording or Recording.of(vlm, tokens, sample.asks, layers, kept)
    if recording.nbytes <= recent.maxsize:
        with _lock:
            recent[key] = recording
    return recording
