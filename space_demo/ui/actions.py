"""Everything that a visitor can do on the page. An action changes their state or starts a job, and draws nothing.

Each public function of the modules in `ACTIONS` is an action. A control names it in `data-act`, and gives it a `value`
and sometimes a `name`.
"""

from collections.abc import Callable
from inspect import getmembers, isfunction
from types import ModuleType
from typing import Any

from pydantic import ValidationError, validate_call

from space_demo.errors import SpaceError
from space_demo.hosting.session import Session
from space_demo.ui import chat_actions, choice_actions, folder_actions, page_actions, study_actions

NOT_UNDERSTOOD = "The page sent something that the server does not understand. Reload it."


def _actions_in(*modules: ModuleType) -> dict[str, Callable[..., None]]:
    checked = validate_call(config={"arbitrary_types_allowed": True})
    return {
        name: checked(function)
        for module in modules
        for name, function in getmembers(module, isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
    }


ACTIONS = _actions_in(chat_actions, folder_actions, choice_actions, page_actions, study_actions)


def well_formed(value: Any) -> Any:
    """A browser can send half of an emoji, which is no character, and could be neither stored nor sent back."""
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if isinstance(value, str) else value


def perform(session: Session, name: str, arguments: dict[str, Any]) -> None:
    if name not in ACTIONS:
        raise SpaceError(NOT_UNDERSTOOD)
    with session.lock:
        if name != "arrive":  # which the page does by itself, before the visitor can have read the notice
            session.tell("")
        try:
            ACTIONS[name](session, **{key: well_formed(value) for key, value in arguments.items()})
        except ValidationError as error:
            raise SpaceError(NOT_UNDERSTOOD) from error
