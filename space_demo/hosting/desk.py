"""One visitor's state, and the results that follow from it.

Nothing here is a copy. Each result is looked up by all that it depends on, and made in the background if it is missing.
"""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from space_demo.erase.settings import METHODS, Settings
from space_demo.erase.tpas import Selection
from space_demo.errors import SpaceError
from space_demo.hosting import gpu
from space_demo.hosting.jobs import Job, Jobs
from space_demo.hosting.orders import Order, Request
from space_demo.hosting.photos import photos_of
from space_demo.hosting.state import FULL_STRENGTH, State, Testing
from space_demo.hosting.studio import ON_PAGE, QUICK_METHOD, Studio
from space_demo.hosting.visitors import QUICK, Kept, Visitor, store, stored
from space_demo.naming.concepts import GENERAL_QUESTION
from space_demo.pictures import Picture
from space_demo.pool.cache import fingerprint
from space_demo.pool.starter import example_photos
from space_demo.progress import Progress, Steps
from space_demo.scoring.check import Check
from space_demo.vlm.chat import Turn

UNUSED_SECONDS = 600  # after which a desk leaves the memory. Its state is on disk.
JOBS_AT_ONCE = 4
# The kinds of job that study a finished erasure, each with its title.
STUDIES = {"score": "Scoring", "compare": "Comparing", "attack": "Bringing it back", "paper": "The paper’s method"}


@dataclass(frozen=True)
class Exchange:
    message: str
    job: Job | None  # None until the messages before it are answered


class Desk:
    def __init__(self, studio: Studio, visitor: Visitor) -> None:
        self.studio = studio
        self.visitor = visitor
        self.lock = threading.RLock()
        self.jobs = Jobs(self.changed, self.tell)
        self.version = time.time_ns() // 1000  # so that no version comes again after a restart
        self.notice = ""
        saved = stored(visitor.folder / "state.json", State)
        self.state = replace(saved, draft=None) if saved else State(Order(studio.default_pool), example_photos()[0])

    def changed(self) -> None:
        self.version += 1

    def tell(self, problem: str) -> None:
        self.notice = problem
        self.changed()

    def update(self, **changes: Any) -> None:
        with self.lock:
            self.state = replace(self.state, **changes)
            store(self.visitor.folder / "state.json", self.state)
            self.changed()

    @property
    def kept(self) -> Kept | None:
        """The selected erasure, once there is one."""
        return self.visitor.find(self.state.run)

    @property
    def photo(self) -> Picture:
        return self.state.photo if self.state.photo.path.is_file() else example_photos()[0]

    @property
    def testing(self) -> Testing:
        """Labels that were said to show a concept count only for the erasure that they were given for."""
        testing = self.state.testing
        return replace(testing, targets=stored(self.targets_of(self.state.run, testing.photos), str) or "")

    def targets_of(self, run: str, photos: str) -> Path:
        return self.visitor.folder / "erasures" / run / f"targets-{fingerprint(photos)}.json"

    # Erasing

    def place(self, order: Order, new_concept: str = "") -> None:
        """Select the erasure that an order gives, and make it if it is not there yet."""
        run = self.studio.run_of(order.request)
        if run != self.state.run:
            self.update(**FULL_STRENGTH)
        self.update(order=order, run=run)
        if kept := self.kept:
            kept.set_deleted(False)
        if not run:
            self.jobs.stop("erase")
        elif new_concept or not kept or kept.quick:
            self.jobs.retry("index", "anchors")
            self.jobs.start("erase", run, partial(self._erase_on_stage, order, new_concept), "Erasing")

    def select(self, kept: Kept | None) -> None:
        order = kept.order if kept else self.state.order.emptied()
        self.update(order=order, run=kept.run if kept else "", draft=None, **FULL_STRENGTH)

    def erasing(self, order: Order) -> Steps[Kept]:
        """The finished erasure of an order, which is not thereby selected."""
        request = _request_of(order)
        run = self.studio.run_of(request)
        if not (kept := self.visitor.find(run)) or kept.quick:
            selection = yield from self.studio.select(self.visitor, request)
            kept = self.visitor.keep(run, order, (yield from self.studio.erase(self.visitor, request, selection)))
        kept.set_deleted(False)
        return kept

    def _erase_on_stage(self, order: Order, new_concept: str) -> Steps[None]:
        """The quick result answers first, and the trained one takes over."""
        studio, visitor = self.studio, self.visitor
        request = _request_of(order)
        run = studio.run_of(request)
        selection = yield from studio.select(visitor, request)
        if new_concept:
            self._bring_photo(selection, new_concept)
        if not visitor.find(run):
            visitor.make_room()
            if request.settings.method == Settings.method and not studio.has_made(visitor, request, selection):
                quick = yield from studio.erase(visitor, request.with_method(QUICK_METHOD), selection, check=False)
                visitor.keep(run, order.without_off(), quick, QUICK)
                yield from self._let_chat_answer()
        yield from self.erasing(order.without_off())

    def _let_chat_answer(self) -> Steps[None]:
        """Training would share the processor with the first answer, which the room is waiting for."""
        with self.lock:
            job = self.conversation()[-1].job
        while job and job.running:
            yield Progress("Asking the quick result")
            job.ended.wait(0.2)

    def _bring_photo(self, selection: Selection, concept: str) -> None:
        with self.lock:
            photos = photos_of(concept, selection)
            stays = self.state.photo_chosen or self.photo in (*photos, *self.visitor.photos())
            if photos and not stays:
                self.update(photo=photos[0])
            self.update(photo_chosen=False)

    # What the stage shows

    def anchors(self, request: Request) -> Job:
        """The request's selection with nothing unticked, or the indexing that it waits for."""
        index = self.studio.indexed(request.pool)
        if not index:
            indexing = partial(self.studio.index, self.visitor, request.pool)
            uploaded = request.pool in self.visitor.uploads()
            job = self.jobs.need("index", (request.pool, uploaded), indexing, "Preparing the pool")
            if not job.done:
                return job
            index = job.value
        request = replace(request, unticked=())
        return self.jobs.need("anchors", repr(request), partial(self.studio.select, self.visitor, request, index))

    def look(self, job: Callable[..., Any], *args: object) -> Job | None:
        """A short job about the selected erasure and photo."""
        if not (kept := self.kept):
            return None
        work = partial(self.studio.look, self.visitor.token, job, kept.erasure, self.photo, *args)
        return self.jobs.need(job.__name__, (kept, self.photo, *args), work)

    def experiment(self, job: Callable[..., Any], about: Sequence[Kept | Picture], *args: object) -> Job:
        """A lesson's job. A class shares its result, unless it is `about` something of this visitor's own."""
        token = self.visitor.token
        subjects = tuple((one.run, one.quick) if isinstance(one, Kept) else one for one in about)
        key = (subjects, token if any(map(self._is_own, about)) else "")
        return self.jobs.need(job.__name__, key, partial(self.studio.experiment, token, key, job, *args))

    def _is_own(self, subject: Kept | Picture) -> bool:
        """Whether it was uploaded, or made from an upload."""
        if isinstance(subject, Picture):
            return subject.path.is_relative_to(self.visitor.folder)
        return subject.order.pool not in self.studio.pools or subject.run != self.studio.run_of(subject.order.request)

    def check(self, kept: Kept) -> Job:
        def work() -> Steps[dict[str, Check]]:
            selection = yield from self.studio.select(self.visitor, _request_of(kept.order))
            return (yield from self.studio.look(self.visitor.token, gpu.check_job, kept.erasure, selection))

        return self.jobs.need("check", kept, work)

    def firing(self, request: Request, selection: Selection) -> Job | None:
        """Where the request would fire on the photo. Not on ZeroGPU, where every keystroke would spend quota."""
        if self.studio.metered or METHODS[request.settings.method].start != "gate":
            return None
        work = partial(self.studio.look, self.visitor.token, gpu.firing_job, selection, self.photo)
        return self.jobs.need("firing", (repr(replace(request, unticked=())), self.photo), work)

    @property
    def strength(self) -> float:
        """That of the stage's answers. On ZeroGPU the slider waits for Apply, or each stop would spend quota."""
        return self.state.applied_strength if self.studio.metered else self.state.strength

    @property
    def subject(self) -> str:
        """What a chat is about. When it changes, the chat starts again from its last message."""
        return fingerprint(self.kept, self.photo.digest, self.strength)

    def messages(self) -> Sequence[str]:
        if self.state.asked:
            return self.state.asked if self.state.asked_about == self.subject else self.state.asked[-1:]
        request = self.state.order.request
        return [request.concepts.question if request else GENERAL_QUESTION]

    def conversation(self) -> list[Exchange]:
        kept, subject = self.kept, self.subject
        chat = partial(self.studio.chat, self.visitor.token, kept.erasure if kept else None, self.photo)
        history: tuple[Turn, ...] = ()
        exchanges: list[Exchange] = []
        for message in self.messages():
            job = None
            if len(history) == len(exchanges):
                work = partial(chat, history, message, self.strength)
                job = self.jobs.need("chat", (subject, history, message), work)
                if job.done:
                    original, erased = job.value
                    history = (*history, (message, original, erased))
            exchanges.append(Exchange(message, job))
        return exchanges

    # Results that are stored with their erasure

    def study(self, kind: str, run: str, work: Callable[..., Steps[object]], *args: object) -> None:
        """Start `work(run, *args)`. Each erasure has one job of each kind, which a new one replaces."""
        run = self.visitor[run].run
        if sum(bool(job.title) for job in self.jobs.running().values()) >= JOBS_AT_ONCE:
            raise SpaceError(f"You have {JOBS_AT_ONCE} jobs under way. Wait for one to end, or stop it.")
        self.jobs.start(f"{kind} {run}", args, partial(work, run, *args), STUDIES[kind])

    def studying(self, kind: str) -> Job | None:
        """The job of that kind that is under way for the selected erasure."""
        return self.jobs.running().get(f"{kind} {self.state.run}")

    def report_of(self, kept: Kept, testing: Testing | None = None) -> Path:
        return kept.result(f"report-{fingerprint(testing or self.testing)}")

    def attack_of(self, kept: Kept, photo: Picture) -> Path:
        return kept.result(f"attack-{photo.digest}")

    def scoring(self, run: str, testing: Testing) -> Steps[None]:
        kept = yield from self._trained(run)
        if not self.report_of(kept, testing).exists():
            scope = replace(ON_PAGE, relearn=testing.relearn, targets=testing.targets)
            report = yield from self.studio.score(self.visitor, kept, testing.photos, scope)
            report.save(self.report_of(kept, testing))

    def comparing(self, run: str, rival: Order | str, testing: Testing) -> Steps[None]:
        """Score an erasure beside another, given by its key or by the order that makes it."""
        kept = yield from self._trained(run)
        if isinstance(rival, Order):
            rival = (yield from self.erasing(rival)).run
        for scored in (run, rival):
            yield from self.scoring(scored, testing)
        store(kept.result("rival"), rival)

    def attacking(self, run: str, photo: Picture) -> Steps[None]:
        kept = yield from self._trained(run)
        visitor = self.visitor
        trials = yield from self.studio.look(visitor.token, gpu.attack_job, kept.erasure, photo, visitor.folder)
        store(self.attack_of(kept, photo), trials)

    def erasing_by_paper(self, run: str) -> Steps[Kept]:
        return self.erasing(self.visitor[run].order.by_paper())

    def _trained(self, run: str) -> Steps[Kept]:
        """A result about the quick erasure would be out of date as soon as the trained one took over."""
        while (job := self.jobs.find("erase", run)) and job.running:
            yield Progress("Waiting for the training to end")
            job.ended.wait(0.2)
        return self.visitor[run]


class Desks:
    """The desks of the visitors who are here."""

    def __init__(self, studio: Studio) -> None:
        self.studio = studio
        self._desks: dict[str, Desk] = {}
        self._lock = threading.Lock()

    def of(self, token: str) -> Desk:
        """A new visitor's, if the token is unknown."""
        visitors = self.studio.visitors
        visitor = visitors[token] if visitors.knows(token) else visitors.new()
        with self._lock:
            now = time.monotonic()
            self._desks = {t: desk for t, desk in self._desks.items() if now - desk.jobs.last_seen < UNUSED_SECONDS}
            if visitor.token not in self._desks:
                self._desks[visitor.token] = Desk(self.studio, visitor)
            desk = self._desks[visitor.token]
        desk.jobs.last_seen = now
        if token and token != visitor.token:
            desk.tell("You were away for a while, so your earlier erasures and uploads have been deleted.")
        return desk


def _request_of(order: Order) -> Request:
    if not (request := order.request):
        raise SpaceError("Type a concept to erase, such as “mango”.")
    return request
