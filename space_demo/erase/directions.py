"""The directions in which the language model reads a name out of visual tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

from space_demo.names import mentions
from space_demo.pool.cache import Shelf, fingerprint
from space_demo.pool.pictures import Picture
from space_demo.progress import Steps, in_batches
from space_demo.vlm.decoding import Question, answer
from space_demo.vlm.likelihood import Ask, Reading, read, scores, text_tokens
from space_demo.vlm.model import VLM

BRIEFLY = "What is this? Answer briefly."


def naming(name: str, question: str = BRIEFLY) -> Ask:
    return Ask(question, name[0].upper() + name[1:])


def describing(name: str) -> Ask:
    return Ask("Describe this image.", name, lead="In this image we can see")


def confirming(name: str) -> Ask:
    return Ask(f"Is there any {name} here? Answer yes or no.", "Yes", rival="No")


def choosing(name: str, other: str, first: bool) -> Ask:
    a, b = (name, other) if first else (other, name)
    reply, rival = "AB" if first else "BA"
    return Ask(f"Which is it?\nA. {a}\nB. {b}\nAnswer with the letter.", reply, "Answer:", rival)


def sensitivity(
    vlm: VLM, tokens: Tensor, asks: Sequence[Sequence[Ask]], weights: Sequence[float]
) -> tuple[Tensor, list[list[Reading]]]:
    """The gradient of the weighted scores with respect to each visual token, and the readings behind it."""
    with torch.enable_grad():
        tokens = tokens.detach().requires_grad_()
        readings = read(vlm, tokens, asks)
        (scores(readings) * tokens.new_tensor(weights)).sum().backward()
    assert tokens.grad is not None
    return tokens.grad, readings


def text_anchor(vlm: VLM, concept: str, tokens: Tensor) -> Steps[Tensor]:
    """The unit shift of the anchors' tokens that most makes the model name, describe and confirm the concept."""
    asks = [naming(concept), describing(concept), confirming(concept)]

    def shifts(batch: Sequence[Tensor]) -> Tensor:
        gradient, _ = sensitivity(vlm, torch.stack(list(batch)), [asks] * len(batch), (1.0, 1.5, 1.0))
        return normalize(gradient.sum(1), dim=-1)

    size = vlm.batch_size(text_tokens(vlm, asks), training=True)
    batches = yield from in_batches(f"Finding how the model reads “{concept}”", list(tokens), size, shifts)
    return normalize(torch.cat(batches).mean(0), dim=0)


@dataclass(frozen=True)
class Neighbour:
    """A picture whose name must survive, with what the original model says about it and is sensitive to."""

    name: str
    features: Tensor
    asks: list[Ask]
    log_probs: Tensor  # at every reply token of the asks
    gradient: Tensor  # [tokens, width]


def study_neighbours(
    vlm: VLM, named: Sequence[tuple[str | None, Picture, Tensor]], question: str, erased: Sequence[str], cache: Path
) -> Steps[list[Neighbour]]:
    """Cached for each picture, whatever is being erased. A picture with no name takes the model's own answer."""
    shelf = Shelf(cache, "neighbours", vlm.revision, vlm.precision, question)

    def study(name: str | None, picture: Picture, features: Tensor) -> Neighbour:
        saved = shelf.get(key := fingerprint(name, picture.digest))
        name = bytes(saved["name"].tolist()).decode() if saved else name or _own_answer(vlm, features)
        asks = [naming(name, question), confirming(name)]
        if not saved:
            gradient, [readings] = sensitivity(vlm, vlm.tokens(features[None]), [asks], (1.0, 1.0))
            log_probs = torch.cat([reading.log_probs for reading in readings])
            spelled = torch.tensor(list(name.encode()), dtype=torch.uint8)
            saved = shelf.put(key, {"name": spelled, "log_probs": log_probs, "gradient": gradient[0]})
        return Neighbour(name, features, asks, saved["log_probs"], saved["gradient"])

    studied = yield from in_batches("Studying the neighbours", named, 1, lambda batch: study(*batch[0]))
    return [
        neighbour
        for neighbour, (given, _, _) in zip(studied, named, strict=True)
        if given or not any(mentions(neighbour.name, concept) for concept in erased)
    ]


def _own_answer(vlm: VLM, features: Tensor) -> str:
    [[said]] = answer(vlm, vlm.tokens(features[None]), [[Question((BRIEFLY,), 5)]])
    return said.text.rstrip(".").lower() or "something"
