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
from space_demo.hosting.desk import Desk
from space_demo.ui import chat_actions, folder_actions, order_actions, page_actions, study_actions

NOT_UNDERSTOOD = "The page sent something that the server does not understand. Reload it."


def _actions_in(*modules: ModuleType) -> dict[str, Callable[..., None]]:
    checked = validate_call(config={"arbitrary_types_allowed": True})
    return {
        name: checked(function)
        for module in modules
        for name, function in getmembers(module, isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
    }


ACTIONS = _actions_in(chat_actions, folder_actions, order_actions, page_actions, study_actions)


def perform(desk: Desk, name: str, arguments: dict[str, Any]) -> None:
    if name not in ACTIONS:
        raise SpaceError(NOT_UNDERSTOOD)
    with desk.lock:
        if name != "arrive":  # which the page does by itself, before the visitor can have read the notice
            desk.tell("")
        try:
            ACTIONS[name](desk, **arguments)
        except ValidationError as error:
            raise SpaceError(NOT_UNDERSTOOD) from error
