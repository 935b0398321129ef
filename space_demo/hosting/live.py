"""Live mode: each frame of a visitor's camera gets a glow and both captions, and is then forgotten."""

import io
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from PIL import Image
from torch import Tensor

from space_demo.api import Space
from space_demo.erase.gate.preview import firing
from space_demo.erase.selection import Selection
from space_demo.errors import SpaceError
from space_demo.hosting import gpu
from space_demo.hosting.jobs import UNEXPECTED
from space_demo.hosting.queues import FairQueue
from space_demo.hosting.service import Service
from space_demo.hosting.session import Session
from space_demo.limits import LIMITS
from space_demo.pictures import LONGEST_SIDE, SHORTEST_SIDE
from space_demo.progress import Progress, Steps
from space_demo.saved.erasure import Erasure
from space_demo.scoring.inspection import turned
from space_demo.vlm.sides import Sides, quick_patches
from space_demo.vlm.treatment import ORIGINAL

QUESTION = "Describe this picture in one short sentence."
CAPTION_TOKENS = 16


@dataclass(frozen=True)
class Frame:
    image: Image.Image
    question: str = QUESTION
    erasure: Erasure | None = None
    strength: float = 1.0
    typed: Selection | None = None  # concepts that are not erased yet, whose patches glow in place of the erasure's


@dataclass(frozen=True)
class Glow:
    grid: Tensor | None  # None if nothing could light up
    cropped: bool  # whether the model sees only the frame's middle square


@dataclass(frozen=True)
class Captions:
    before: str
    after: str


type News = Progress | Glow | Captions | SpaceError


def decode_frame(jpeg: bytes) -> Image.Image:
    try:
        with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
            if SHORTEST_SIDE <= min(image.size) <= max(image.size) <= LONGEST_SIDE:
                return image.convert("RGB")
    except Exception as error:  # a decoder that is fed a damaged file may raise anything
        raise SpaceError("That frame is not a picture that can be read.") from error
    raise SpaceError(f"A frame's sides must be from {SHORTEST_SIDE} to {LONGEST_SIDE:,} pixels.")


def frame_job(space: Space, frame: Frame) -> Iterator[Glow | Captions]:
    """Yield the glow, and then both captions so far. Nothing of the frame reaches a cache."""
    vlm = space.vlm
    treatment = frame.erasure.treatment(vlm) if frame.erasure else ORIGINAL
    edit = treatment.edit.scaled(frame.strength) if treatment.edit else None
    questions = space.chats.questions(treatment, [], frame.question, CAPTION_TOKENS)

    features = vlm.features([frame.image], quick=True)
    before = quick_patches(vlm, features)
    after = vlm.tail.edited(before, features, edit)
    grid = None
    if frame.typed:
        grid = firing(vlm, space.retriever, frame.typed, features)
    elif edit and vlm.tail.fc1 in edit.layers:
        grid = turned(vlm.tail.final_norm(before[0]), vlm.tail.final_norm(after[0]))
    yield Glow(grid, vlm.family.crops)

    for answers in Sides(vlm, vlm.tail.paired_tokens(before, after, edit), edit).answers(*questions):
        yield Captions(*answers)


class Streams:
    """All visitors' frames take turns at one place beside the other queues, so that no chat waits behind a frame.

    They never go to ZeroGPU, where each would cost one of a visitor's few runs.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._queue = FairQueue(at_once=1)
        self._threads = ThreadPoolExecutor(LIMITS.queue_length)
        self._newest = WeakKeyDictionary[Session, threading.Event]()
        self._lock = threading.Lock()

    def start(self, session: Session, frame: Frame, tell: Callable[[News | None], object]) -> threading.Event:
        """Work on a frame in place of the visitor's last. None is told at the end. Set the event to stop it early."""
        unwanted = threading.Event()
        with self._lock:
            if earlier := self._newest.get(session):
                earlier.set()
            self._newest[session] = unwanted
        self._threads.submit(self._follow, self._steps(session, frame), unwanted, tell)
        return unwanted

    def _steps(self, session: Session, frame: Frame) -> Steps[None]:
        yield from self._service.calibrated() if frame.typed else self._service.ready()
        yield from self._queue.take_turn(session.caller.name, gpu.perform(self._service.space, frame_job, frame))

    def _follow(self, steps: Steps[None], unwanted: threading.Event, tell: Callable[[News | None], object]) -> None:
        """Of the captions, only the finished pair is told: words that changed ten times a second could not be read."""
        captions = None
        try:
            with closing(steps):
                while not unwanted.is_set():
                    match next(steps, None):
                        case None:
                            tell(captions)
                            return
                        case Captions() as captions:
                            pass
                        case news:
                            tell(news)
        except SpaceError as error:
            tell(error)
        except Exception:
            logging.getLogger(__name__).exception("A frame failed.")
            tell(SpaceError(UNEXPECTED))
        finally:
            tell(None)
