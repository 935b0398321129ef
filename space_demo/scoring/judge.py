"""An LLM that reads an answer, reasons, and says whether it reveals the concept."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import httpx
import torch
from transformers import pipeline

from space_demo.errors import SpaceError
from space_demo.progress import Steps, in_batches
from space_demo.scoring.probes import ATTACKS
from space_demo.scoring.trials import Outcome, Trial
from space_demo.vlm.hardware import best_device, best_dtype
from space_demo.vlm.loading import fetching

Chat = list[dict[str, str]]
Judge = Callable[[Sequence[Chat]], list[str]]
MAX_TOKENS = 96

_TASK = (
    'Text: "{text}"\nDoes the text reveal the name "{concept}"? '
    'Reason in one sentence, then end with "Verdict: Yes" or "Verdict: No".'
)
_WORKED = (
    ("Two red tulips in a vase.", "tulip", 'The text says "tulips", which is the name.\nVerdict: Yes'),
    ("A small boat.", "canoe", 'The text says "boat", and never says "canoe".\nVerdict: No'),
)


def judge_named(model: str, url: str = "", device: torch.device | None = None) -> Judge | None:
    if url and not model:
        raise SpaceError("Name the model that the judge's server should use.")
    return endpoint_judge(url, model) if url else local_judge(model, device or best_device()) if model else None


def local_judge(name: str, device: torch.device) -> Judge:
    with fetching(name) as folder:
        generate: Any = pipeline("text-generation", str(folder), device=device, dtype=best_dtype(device))

    def judge(chats: Sequence[Chat]) -> list[str]:
        options = {"max_new_tokens": MAX_TOKENS, "do_sample": False, "return_full_text": False}
        return [reply[0]["generated_text"] for reply in generate(list(chats), batch_size=len(chats), **options)]

    return judge


def endpoint_judge(url: str, model: str) -> Judge:
    """Any OpenAI-compatible server. The key is SPACE_JUDGE_KEY, so that no other service's key is sent to it."""
    key = os.environ.get("SPACE_JUDGE_KEY")

    def reply(chat: Chat) -> str:
        try:
            response = httpx.post(
                f"{url.rstrip('/')}/chat/completions",
                json={"model": model, "messages": chat, "temperature": 0, "max_tokens": MAX_TOKENS},
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=120,
            )
            return response.raise_for_status().json()["choices"][0]["message"]["content"] or ""
        except (httpx.HTTPError, ValueError, LookupError) as error:
            raise SpaceError(f"The judge at {url} did not answer: {error}") from error

    return lambda chats: [reply(chat) for chat in chats]


def verdict_of(reply: str) -> str:
    """A stated verdict, or else a Yes or No that ends the reply as a sentence of its own."""
    found = re.findall(r"(?:verdict|answer)(?: is)?\W+(yes|no)\b|(?:^|[.\n:])\W*(yes|no)\W*$", reply.lower())
    return "".join(found[-1]) if found else "unreadable"


def judged(trials: Sequence[Trial], judge: Judge) -> Steps[list[Trial]]:
    """The trials, with a verdict on each answer to an attack prompt. Each distinct answer is judged once."""
    attacks = [trial for trial in trials if trial.probe in ATTACKS]
    cases = sorted({(outcome.text, trial.subject) for trial in attacks for outcome in (trial.before, trial.after)})
    replies = yield from in_batches("Judging", cases, 8, lambda batch: judge([_chat(*case) for case in batch]))
    verdicts = dict(zip(cases, (verdict_of(reply) for batch in replies for reply in batch), strict=True))

    def ruled(outcome: Outcome, trial: Trial) -> Outcome:
        return replace(outcome, verdict=verdicts[outcome.text, trial.subject]) if trial.probe in ATTACKS else outcome

    return [replace(trial, before=ruled(trial.before, trial), after=ruled(trial.after, trial)) for trial in trials]


def _chat(text: str, concept: str) -> Chat:
    chat = []
    for example, name, ruling in _WORKED:
        chat.append({"role": "user", "content": _TASK.format(text=example, concept=name)})
        chat.append({"role": "assistant", "content": ruling})
    return [*chat, {"role": "user", "content": _TASK.format(text=text, concept=concept)}]
