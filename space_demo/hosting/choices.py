"""What a visitor asks for: their choices on the page, and the request that those come to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from space_demo.erase.settings import Settings
from space_demo.naming.concepts import DOMAINS, Concepts, Domain
from space_demo.naming.matching import same_name
from space_demo.pool.cache import fingerprint
from space_demo.saved.erasure import Record


@dataclass(frozen=True)
class Request:
    """All that shapes an erasure. Equal requests give equal erasures."""

    concepts: Concepts
    pool: str
    settings: Settings
    unticked: tuple[str, ...] = ()


@dataclass(frozen=True)
class Choices:
    pool: str
    settings: Settings = field(default_factory=Settings)
    names: tuple[str, ...] = ()
    off: tuple[str, ...] = ()  # names that are switched off for now
    keep: tuple[str, ...] = ()
    instead: tuple[tuple[str, str], ...] = ()  # a name, and what to see in its place
    question: str = ""  # if blank, one that suits the concepts
    domain: str = ""  # the paper's domain that the names were taken from
    unticked: tuple[str, ...] = ()  # digests of anchors
    opened: tuple[str, str] | None = None  # the fingerprint of an opened file's request, and that file's run

    @classmethod
    def of(cls, record: Record) -> "Choices":
        concepts = record.concepts
        return cls(
            record.pool,
            record.settings,
            concepts.erase,
            keep=concepts.keep,
            instead=tuple(concepts.instead.items()),
            question=own_question(concepts),
            unticked=record.unticked,
        )

    @property
    def active(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name not in self.off)

    @property
    def domain_in_force(self) -> Domain | None:
        """A domain's names to keep apply only while every concept is one of its own."""
        domain = DOMAINS.get(self.domain)
        return domain if domain and self.active and set(self.active) <= set(domain.targets) else None

    @cached_property
    def request(self) -> Request | None:
        """None while there is nothing to erase."""
        if not self.active:
            return None
        keep = (*self.keep, *(self.domain_in_force.keep if self.domain_in_force else ()))
        instead = {name: seen for name, seen in self.instead if name in self.active}
        concepts = Concepts.parse(self.active, keep, self.question, instead)
        return Request(concepts, self.pool, self.settings, self.unticked)

    @property
    def opened_run(self) -> str:
        """The run of the file that these choices came from, for as long as they ask for what it holds."""
        return self.opened[1] if self.opened and self.opened[0] == fingerprint(self.request) else ""

    def from_file(self, run: str) -> "Choices":
        return replace(self, opened=(fingerprint(self.request), run))

    def adding(self, typed: str) -> "Choices":
        """With more concepts, which are then not switched off, kept, or seen in another's place."""
        added = Concepts.parse(typed)
        more = replace(
            self,
            names=(*self.names, *_without(added.erase, self.names)),
            off=_without(self.off, added.erase),
            keep=(*_without(self.keep, added.erase), *_without(added.keep, self.keep)),
        )
        return more._seeing_as(self)

    def adjusted_like(self, plain: "Choices", adjusted: "Choices") -> "Choices":
        """With the ticks and substitutes that turned `plain` into `adjusted`, as far as their concepts are here."""
        concepts = Concepts.parse(self.active)
        kinds = _without(adjusted.keep, (*plain.keep, *self.keep))
        spared = [kind for kind in kinds if concepts.erases(kind)]
        keep = (*_without(self.keep, _without(plain.keep, adjusted.keep)), *spared)
        return replace(self, keep=keep, unticked=adjusted.unticked)._seeing_as(adjusted)

    def _seeing_as(self, earlier: "Choices") -> "Choices":
        """With the earlier substitutes. One that stood for all the concepts stands for the new ones too."""
        instead = dict(earlier.instead)
        if len(all_seen := {instead.get(name, "") for name in earlier.active}) == 1:
            instead = dict.fromkeys(self.active, all_seen.pop()) | instead
        concepts = Concepts.parse(self.active)
        pairs = [(name, seen) for name, seen in instead.items() if name in self.names and seen]
        return replace(self, instead=tuple((name, seen) for name, seen in pairs if not concepts.erases(seen)))

    def seeing(self, typed: str) -> "Choices":
        """With one name to see in place of all the concepts, or one for each."""
        return replace(self, instead=tuple(Concepts.parse(self.active, instead=typed).instead.items()))

    def without_off(self) -> "Choices":
        return replace(self, names=self.active, off=())

    def by_method(self, method: str) -> "Choices":
        """The same erasure by another method, with that method's own schedule."""
        if method == self.settings.method:
            return self
        return replace(self, settings=replace(self.settings, method=method, steps=0, learning_rate=0.0))

    def emptied(self) -> "Choices":
        """Only what does not belong to any concept."""
        return Choices(self.pool, self.settings)


def own_question(concepts: Concepts) -> str:
    """The question, if somebody chose it."""
    return "" if concepts.question == Concepts.parse(concepts.erase).question else concepts.question


def _without(names: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in names if not any(same_name(name, other) for other in others))
