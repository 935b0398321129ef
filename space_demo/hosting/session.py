"""One visitor's state, and the erasure that it asks for."""

import threading
import time
from dataclasses import replace
from functools import partial
from typing import Any

from cachetools import TTLCache

from space_demo.erase.selection import Selection
from space_demo.errors import SpaceError
from space_demo.hosting.choices import Choices, Request
from space_demo.hosting.jobs import Jobs
from space_demo.hosting.photos import photos_of
from space_demo.hosting.service import QUICK_METHOD, Service
from space_demo.hosting.state import STAGE_METHODS, Controls, State
from space_demo.hosting.visitors import QUICK, StoredErasure, Visitor, read_json, write_json
from space_demo.hosting.zero_gpu import Caller
from space_demo.pictures import Picture
from space_demo.pool.starter import example_photos
from space_demo.progress import Progress, Steps

ABSENCE_SECONDS = 20  # a page asks for news every few seconds, so by now it has been closed
UNUSED_SECONDS = 600  # after which a session leaves the memory. Its state is on disk.
MOST_SESSIONS = 100_000


class Session:
    def __init__(self, service: Service, visitor: Visitor) -> None:
        self.service = service
        self.visitor = visitor
        self.caller = Caller(visitor.token, tell=self.tell)
        self.lock = threading.RLock()
        self.last_seen = time.monotonic()
        self.jobs = Jobs(self.changed, self.tell, lambda: time.monotonic() - self.last_seen > ABSENCE_SECONDS)
        self.version = time.time_ns() // 1000  # so that no version comes again after a restart
        self.notice = ""
        self.state = read_json(visitor.folder / "state.json", State) or self._first_state()

    def changed(self) -> None:
        self.version += 1

    def tell(self, notice: str) -> None:
        self.notice = notice
        self.changed()

    def update(self, **changes: Any) -> None:
        with self.lock:
            self.state = replace(self.state, **changes)
            write_json(self.visitor.folder / "state.json", self.state)
            self.changed()

    def adjust(self, **changes: Any) -> None:
        """Change the controls that are on screen."""
        with self.lock:
            self.update(**{"in_lesson" if self.state.lesson else "on_stage": replace(self.controls, **changes)})

    def reset(self) -> None:
        """Back to a first visit's page. The visitor's erasures and uploads stay."""
        self.update(**vars(self._first_state()))

    @property
    def selected(self) -> StoredErasure | None:
        """The erasure that the choices give, once there is one."""
        return self.visitor.find(self.state.run)

    @property
    def controls(self) -> Controls:
        return self.state.controls

    @property
    def photo(self) -> Picture:
        return self.controls.photo if self.controls.photo.path.is_file() else example_photos()[0]

    def choose(self, choices: Choices, new_concept: str = "") -> None:
        """Select the erasure that the choices give, and make it if it is not there yet."""
        self.visitor.discard_if_damaged(self.service.run_of(choices))
        all_off = choices.names and not choices.active
        if not all_off and not self.visitor.find(self.service.run_of(choices)):
            choices = self.with_pool_on_offer(choices)
        run = self.service.run_of(choices)
        self._move_to(choices, run)
        if selected := self.selected:
            selected.set_deleted(False)
        if not run:
            self.jobs.stop("erase")
        elif new_concept or not selected or selected.quick:
            self.jobs.retry("index", "anchors")
            self.jobs.start("erase", run, partial(self._erase_on_stage, choices, new_concept), "Erasing")

    def select(self, stored: StoredErasure | None) -> None:
        self.update(draft=None)
        if stored:
            self._move_to(stored.choices, stored.run)
        else:
            self._move_to(self.with_pool_on_offer(self.state.choices.emptied()), "")

    def with_pool_on_offer(self, choices: Choices) -> Choices:
        """An erasure outlives the zip that it was made from. The next one is then made from the default pool."""
        if self.service.offers(self.visitor, choices.pool):
            return choices
        default = self.service.default_pool
        self.tell(f"The pool “{choices.pool[:60]}” is not here, so “{default}” takes its place.")
        return replace(choices, pool=default, unticked=())

    def erasing(self, choices: Choices) -> Steps[StoredErasure]:
        """The finished erasure that the choices give, which is not thereby selected."""
        request, run = request_of(choices), self.service.run_of(choices)
        if not (stored := self.visitor.find(run)) or stored.quick:
            selection = yield from self.service.select(self.visitor, request)
            erasure = yield from self.service.erase(self.caller, self.visitor, request, selection)
            stored = self.visitor.keep(run, choices, erasure)
        stored.set_deleted(False)
        return stored

    def _first_state(self) -> State:
        return State(Choices(self.service.default_pool), Controls(example_photos()[0]))

    def _move_to(self, choices: Choices, run: str) -> None:
        """The chat goes on for as long as it is about the same concepts. Sliders belong to one erasure."""
        before = self.state
        same_concepts = not before.choices.names or set(choices.names) == set(before.choices.names)

        def carried(controls: Controls) -> Controls:
            controls = controls if run == before.run else Controls(controls.photo, asked=controls.asked)
            return controls if same_concepts else replace(controls, asked=())

        in_lesson = before.in_lesson and carried(before.in_lesson)
        self.update(choices=choices, run=run, on_stage=carried(before.on_stage), in_lesson=in_lesson)

    def _erase_on_stage(self, choices: Choices, new_concept: str) -> Steps[None]:
        """The quick result answers first, and the trained one takes over."""
        service, visitor = self.service, self.visitor
        request, run = request_of(choices), service.run_of(choices)
        selection = yield from service.select(visitor, request)
        if new_concept:
            self._bring_photo(selection, new_concept)
        if not visitor.find(run):
            visitor.make_room()
            trains = request.settings.method in STAGE_METHODS.keys() - {QUICK_METHOD}
            if trains and not service.answers_cost_runs and not service.has_made(visitor, request, selection):
                quick_request = request_of(choices.by_method(QUICK_METHOD))
                quick_selection = yield from service.select(visitor, quick_request, selection.index)
                quick = yield from service.erase(self.caller, visitor, quick_request, quick_selection)
                visitor.keep(run, choices.without_off(), quick, QUICK)
                yield from self._let_chat_answer()
        yield from self.erasing(choices.without_off())

    def _let_chat_answer(self) -> Steps[None]:
        """Training would share the processor with the first answer, which the room is waiting for."""
        yield Progress("Asking the quick result")
        time.sleep(0.3)  # for the page to see the quick result, and so to ask it
        while answering := self.jobs.running().get("chat"):
            yield Progress("Asking the quick result")
            answering.ended.wait(0.2)

    def _bring_photo(self, selection: Selection, concept: str) -> None:
        with self.lock:
            photos = photos_of(concept, selection)
            stays = self.state.photo_chosen or self.state.on_stage.photo in (*photos, *self.visitor.photos())
            if photos and not stays:
                self.update(on_stage=Controls(photos[0]))
            self.update(photo_chosen=False)


class Sessions:
    """Those of the visitors who are here."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self._sessions = TTLCache[str, Session](MOST_SESSIONS, UNUSED_SECONDS)
        self._lock = threading.Lock()

    def of(self, token: str) -> Session:
        """A new visitor's, if the token is unknown."""
        visitors = self.service.visitors
        visitor = visitors[token] if visitors.knows(token) else visitors.new()
        with self._lock:
            session = self._sessions.get(visitor.token) or Session(self.service, visitor)
            self._sessions[visitor.token] = session
        session.last_seen = time.monotonic()
        if token and token != visitor.token:
            session.tell("You were away for a while, so your earlier erasures and uploads have been deleted.")
        return session


def request_of(choices: Choices) -> Request:
    if not (request := choices.request):
        raise SpaceError("Type a concept to erase, such as “mango”.")
    return request
