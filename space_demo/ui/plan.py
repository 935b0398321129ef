"""The one place that decides which jobs a visitor's page needs, and starts them. What it returns is plain data.

Each result is looked up by all that it depends on, and made in the background if it is missing. Erasing, scoring and
the other long jobs are not started here: only an action starts those.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from space_demo.erase.selection import Selection
from space_demo.erase.settings import Settings
from space_demo.hosting import experiments, gpu, studies
from space_demo.hosting.choices import Request
from space_demo.hosting.jobs import Job
from space_demo.hosting.photos import question_about
from space_demo.hosting.session import Session, request_of
from space_demo.hosting.visitors import StoredErasure
from space_demo.naming.concepts import GENERAL_QUESTION, Concepts
from space_demo.pictures import Picture
from space_demo.pool.starter import example_photos
from space_demo.progress import Steps
from space_demo.scoring.check import Check
from space_demo.ui.anchor_map import Spot, anchor_map, far_similarity
from space_demo.ui.lessons import SCREENS
from space_demo.ui.stage import Exchange, StageView
from space_demo.vlm.chat import Turn

GATED_METHODS = ("instant", "space")
PANEL_CONTROLS = {"chances": "strength", "map": "map"}  # the lessons' controls that serve in a panel too


def plan(session: Session) -> StageView:
    state, service, selected = session.state, session.service, session.selected
    control = SCREENS[state.lesson - 1].content["control"] if state.lesson else PANEL_CONTROLS.get(state.panel)
    finding = anchors(session)
    selection = finding.value if finding and finding.done else None
    exchanges = conversation(session) if not state.lesson or control == "leaks" else []
    # The first answer comes before other work on the photo, and leaves its features ready.
    first = exchanges[0].job if exchanges else None
    looks = not state.lesson and not (first and first.running and not first.value)
    glowing = _glow(session, selection) if looks else None
    checking = _check(session, selected) if looks and selected else None
    measuring = _measure(session, control, finding) if control else None
    return StageView(
        state=state,
        visitor=session.visitor,
        selected=selected,
        paper=_by_paper(session),
        trained=_trained(session),
        photo=session.photo,
        testing=studies.testing_of(session.visitor, state),
        notice=session.notice,
        status=service.status,
        failed=bool(service.failure),
        pools=list(service.pools),
        test_sets=list(service.test_sets),
        cropped=any(job and job.done for job in (glowing, measuring)) and service.space.vlm.family.crops,
        finding=finding,
        conversation=exchanges,
        glowing=glowing,
        checking=checking,
        measuring=measuring,
        erasing=session.jobs.find("erase", state.run),
        running=session.jobs.running(),
    )


def anchors(session: Session) -> Job | None:
    """The shown selection with nothing unticked, or the indexing that it waits for."""
    service, visitor = session.service, session.visitor
    if not (request := session.state.shown.request):
        return None
    if not (index := service.indexed(request.pool)):
        job = session.jobs.need(
            "index", request.pool, partial(service.index, visitor, request.pool), "Preparing the pool"
        )
        if not job.done:
            return job
        index = job.value
    request = replace(request, unticked=())
    return session.jobs.need("anchors", repr(request), partial(service.select, visitor, request, index))


def conversation(session: Session) -> list[Exchange]:
    """Each message is put to the erasure, photo and strength that are on screen, once those before it are answered."""
    selected, photo, strength = session.selected, session.photo, session.controls.strength
    chat = partial(session.service.chat, session.caller, selected.erasure if selected else None, photo)
    history: tuple[Turn, ...] = ()
    exchanges: list[Exchange] = []
    for message in session.controls.asked or [_first_question(session)]:
        job = None
        if len(history) == len(exchanges):
            key = (selected, photo.digest, strength, history, message)
            job = session.jobs.need("chat", key, partial(chat, history, message, strength))
            if job.done:
                original, erased = job.value
                history = (*history, (message, original, erased))
        exchanges.append(Exchange(message, job))
    return exchanges


def _first_question(session: Session) -> str:
    if selected := session.selected:
        return question_about(session.photo, selected.erasure.record.concepts)
    request = session.state.choices.request
    return question_about(session.photo, request.concepts) if request else GENERAL_QUESTION


def _glow(session: Session, selection: Selection | None) -> Job | None:
    """What the typed concepts would erase, and after Enter what the erasure does change."""
    draft, selected, photo = session.state.draft, session.selected, session.photo
    look = partial(session.service.look, session.caller, free=True)
    if draft and draft.request and selection and draft.settings.method in GATED_METHODS:
        key = (repr(replace(draft.request, unticked=())), photo)
        return session.jobs.need("firing", key, partial(look, gpu.firing_job, selection, photo))
    if not draft and selected and selected.erasure.edit:
        strength = session.controls.strength
        work = partial(look, gpu.touched_job, selected.erasure, photo, strength)
        return session.jobs.need("touched", (selected, photo, strength), work)
    return None


def _check(session: Session, selected: StoredErasure) -> Job:
    """The verdict, on the photo on screen."""
    service, photo, request = session.service, session.photo, request_of(selected.choices)
    if not service.offers(session.visitor, request.pool):
        request = replace(request, pool=service.default_pool, unticked=())

    def work() -> Steps[dict[str, Check]]:
        selection = yield from service.select(session.visitor, request)
        return (yield from service.look(session.caller, gpu.check_job, selected.erasure, selection, photo))

    return session.jobs.need("check", (selected, photo), work)


def _measure(session: Session, control: str, finding: Job | None) -> Job | None:
    """The job behind a control of assets/templates/controls.html, or else the search for anchors that it waits for."""
    selected, photo, examples = session.selected, session.photo, example_photos()
    experiment = partial(_experiment, session)
    if control == "map":
        return _map(session)
    if control in ("reading", "cutoff"):  # all the examples at once, or a photo that is not one of them
        photos = examples if control == "cutoff" or photo in examples else [photo]
        return experiment(experiments.captions_job, photos, photos)
    if not selected:
        return None
    erasure, concept = selected.erasure, selected.erasure.record.concepts.erase[0]
    selection = finding.value if finding and finding.done else None
    match control:
        case "strength":
            return experiment(experiments.strengths_job, [selected, photo], erasure, photo)
        case "collapse" if trained := _trained(session):
            return experiment(experiments.collapse_job, [trained, photo], trained.erasure, photo)
        case "odds" if selection:
            return experiment(experiments.odds_job, [selected], erasure, selection, concept)
        case "labels" if selection:
            compared = list(dict.fromkeys(one for one in (selected, _by_paper(session)) if one))
            ticked = selection.without(session.state.choices.unticked).anchors[concept]
            pictures = [anchor.picture for anchor in ticked]
            return experiment(experiments.labels_job, compared, [one.erasure for one in compared], pictures)
    return finding


def _experiment(
    session: Session, job: Callable[..., Any], about: Sequence[StoredErasure | Picture], *args: object
) -> Job:
    """A lesson's job. A class shares its result, unless it is `about` something that this visitor uploaded."""

    def is_own(subject: StoredErasure | Picture) -> bool:
        if isinstance(subject, Picture):
            return subject.path.is_relative_to(session.visitor.folder)
        return bool(subject.choices.opened) or subject.choices.pool not in session.service.pools

    subjects = tuple((one.run, one.quick) if isinstance(one, StoredErasure) else one for one in about)
    key = (subjects, session.visitor.token if any(map(is_own, about)) else "")
    return session.jobs.need(job.__name__, key, partial(session.service.experiment, session.caller, key, job, *args))


def _map(session: Session) -> Job | None:
    """Of what is typed in the lesson, or else of the stage's concept."""
    service, state = session.service, session.state
    typed = state.controls.dials.mapped if state.lesson else ""
    if not state.lesson and not state.concept:
        return None

    def work() -> Steps[tuple[str, Selection, list[Spot], float]]:
        if state.lesson:
            request = Request(Concepts.parse(typed), service.default_pool, Settings())
            concept = request.concepts.erase[0]
        else:
            request, concept = request_of(state.shown), state.concept
        selection = yield from service.select(session.visitor, request)
        retriever = service.space.retriever
        return concept, selection, anchor_map(retriever, selection, concept), far_similarity(retriever)

    return session.jobs.need("map", typed if state.lesson else (state.shown, state.concept), work)


def _trained(session: Session) -> StoredErasure | None:
    """The selected erasure if it has a null space, or else the same by the paper's method."""
    return next((one for one in (session.selected, _by_paper(session)) if one and one.erasure.record.spectra), None)


def _by_paper(session: Session) -> StoredErasure | None:
    """The selected erasure by the paper's method, if the visitor has made it."""
    stored = session.visitor.find(session.service.run_of(session.state.choices.by_method("paper")))
    return stored if stored and not stored.quick else None
