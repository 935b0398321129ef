"""What a visitor asks for: an order as they compose it on the page, and the request that it comes to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from space_demo.erase.settings import Settings
from space_demo.naming.concepts import DOMAINS, Concepts, Domain
from space_demo.naming.matching import same_name
from space_demo.saved.erasure import Record


@dataclass(frozen=True)
class Request:
    """All that shapes an erasure. Equal requests give equal erasures."""

    concepts: Concepts
    pool: str
    settings: Settings
    unticked: tuple[str, ...] = ()

    def with_method(self, method: str) -> "Request":
        return replace(self, settings=replace(self.settings, method=method))


@dataclass(frozen=True)
class Order:
    pool: str
    settings: Settings = field(default_factory=Settings)
    names: tuple[str, ...] = ()
    off: tuple[str, ...] = ()  # names that are switched off for now
    keep: tuple[str, ...] = ()
    instead: tuple[tuple[str, str], ...] = ()  # a name, and what to see in its place
    question: str = ""  # if blank, one that suits the concepts
    domain: str = ""  # the paper's domain that the names were taken from
    unticked: tuple[str, ...] = ()  # digests of anchors

    @classmethod
    def of(cls, record: Record) -> "Order":
        concepts = record.concepts
        usual_question = Concepts.parse(concepts.erase).question
        return cls(
            record.pool,
            record.settings,
            concepts.erase,
            keep=concepts.keep,
            instead=tuple(concepts.instead.items()),
            question="" if concepts.question == usual_question else concepts.question,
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

    def adding(self, typed: str) -> "Order":
        """With more concepts, which are then not switched off, kept, or seen in another's place."""
        added = Concepts.parse(typed)
        return replace(
            self,
            names=(*self.names, *_without(added.erase, self.names)),
            off=_without(self.off, added.erase),
            keep=(*_without(self.keep, added.erase), *_without(added.keep, self.keep)),
            instead=tuple((name, seen) for name, seen in self.instead if not added.erases(seen)),
        )

    def seeing(self, typed: str) -> "Order":
        """With one name to see in place of all the concepts, or one for each."""
        return replace(self, instead=tuple(Concepts.parse(self.active, instead=typed).instead.items()))

    def without_off(self) -> "Order":
        return replace(self, names=self.active, off=())

    def by_paper(self) -> "Order":
        """The same erasure by the paper's method, with its own schedule."""
        return replace(self, settings=replace(self.settings, method="paper", steps=0, learning_rate=0.0))

    def emptied(self) -> "Order":
        """Only what does not belong to any concept."""
        return Order(self.pool, self.settings)


def _without(names: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in names if not any(same_name(name, other) for other in others))
