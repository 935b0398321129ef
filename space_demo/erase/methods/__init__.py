"""One method a file: ours, the paper's, and the baselines."""

from space_demo.erase.method import Method
from space_demo.erase.methods.ban import BAN
from space_demo.erase.methods.ga import GA
from space_demo.erase.methods.graddiff import GRADDIFF
from space_demo.erase.methods.instant import INSTANT
from space_demo.erase.methods.ispf import ISPF
from space_demo.erase.methods.npo import NPO
from space_demo.erase.methods.paper import PAPER
from space_demo.erase.methods.prompt import PROMPT
from space_demo.erase.methods.siu import SIU
from space_demo.erase.methods.space import SPACE
from space_demo.errors import SpaceError

_BUILT_IN = (SPACE, INSTANT, PAPER, PROMPT, BAN, GA, GRADDIFF, NPO, SIU, ISPF)
METHODS = {method.name: method for method in _BUILT_IN}


def add_method(method: Method) -> None:
    """Offer a method of your own under its name. What it makes opens anywhere, without its code."""
    if any(method.name == ours.name for ours in _BUILT_IN):
        raise SpaceError(f"“{method.name}” is a built-in method. Give yours another name.")
    if not (method.start or (method.losses and method.steps and method.learning_rate)):
        raise SpaceError("A method needs a start, or else losses, steps and a learning rate.")
    METHODS[method.name] = method


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise SpaceError(f"There is no method “{name[:40]}”. Choose from {', '.join(METHODS)}.")
    return METHODS[name]


def summary_of(name: str) -> str:
    """A saved erasure may come from a method that only its maker has."""
    return METHODS[name].summary if name in METHODS else "a method of its maker's own"
