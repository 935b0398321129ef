"""What a loss is given: the model's answers to the samples, as they now are and as they were."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import groupby

import torch
from torch import Tensor
from torch.nn.functional import normalize

from space_demo.erase.recordings import Recorded
from space_demo.erase.samples import Role
from space_demo.erase.wordings import capitalised
from space_demo.naming.matching import plural, spoken
from space_demo.vlm.edit import Edit
from space_demo.vlm.likelihood import Ask, first_token
from space_demo.vlm.model import VLM
from space_demo.vlm.replay import Replay

LIKELIEST = 16  # of the original's tokens at each place. All others share one column, whose logit is held.
SPELLINGS = 6
MEAN_STRIDE = 7  # a seventh of the vocabulary gives its mean
RUNNER_UP = -1  # as a fallback: the original's next choice
_ROLES = list(Role)


@dataclass(frozen=True)
class Answers:
    """Each tensor has a row for each token of each reply."""

    states: Tensor  # [rows, width]: the final hidden state that predicts the token
    original_states: Tensor
    log_probs: Tensor  # [rows, candidates]: over the tokens that matter
    original_log_probs: Tensor
    token: Tensor  # [rows]: the reply's own token, as a column of the log-probabilities
    name_tokens: Tensor  # [rows, spellings]: the tokens that would open the name, or carry it on, as columns
    text_anchors: Tensor  # [rows, spellings, width]: their output embeddings, centred and of unit length
    fallback_token: Tensor  # [rows]: the first token of what to say in the name's place, as a column
    is_first: Tensor  # [rows]: whether the token opens its reply
    reply: Tensor  # [rows]: which reply it belongs to
    sample: Tensor  # [rows]: and which sample
    role: Tensor

    def of(self, *roles: str) -> "Answers":
        """Those to samples of these roles, such as "anchor" or "named"."""
        return self.where(torch.isin(self.role, self.role.new_tensor([_ROLES.index(Role(role)) for role in roles])))

    def where(self, chosen: Tensor) -> "Answers":
        return Answers(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @property
    def first_tokens(self) -> "Answers":
        return self.where(self.is_first)

    @property
    def replies(self) -> Tensor:
        """How many there are. It is at least one, so that a sum can be divided by it."""
        return self.is_first.sum().clamp(min=1)

    @property
    def original_name_chance(self) -> Tensor:
        """[rows]: that the original model opens the name here, in any spelling."""
        is_name = torch.zeros_like(self.log_probs).scatter(1, self.name_tokens, 1)
        return (is_name * self.original_log_probs.exp()).sum(1)

    @property
    def without_name(self) -> "Answers":
        """As if neither model could say the name."""
        now, before = (
            log_probs.scatter(1, self.name_tokens, -100).log_softmax(1)
            for log_probs in (self.log_probs, self.original_log_probs)
        )
        return replace(self, log_probs=now, original_log_probs=before)

    @property
    def reply_log_probs(self) -> Tensor:
        """[replies]: the log-probability of each whole reply."""
        return self._by_reply(self.log_probs)

    @property
    def original_reply_log_probs(self) -> Tensor:
        return self._by_reply(self.original_log_probs)

    def _by_reply(self, log_probs: Tensor) -> Tensor:
        own = log_probs.gather(1, self.token[:, None])[:, 0]
        return (self.reply.unique()[:, None] == self.reply).float() @ own


class Batch:
    """Samples that are trained on together. The whole vocabulary is read once, and a step reads only candidates."""

    @torch.no_grad()
    def __init__(self, vlm: VLM, recorded: Sequence[Recorded]) -> None:
        self.samples = [one.sample for one in recorded]
        self._replays = []
        originals, rows = [], []
        # Samples of one kind are about as long, so little is padded.
        for _, alike in groupby(enumerate(recorded), lambda pair: (pair[1].sample.role, pair[1].sample.tokens is None)):
            group = dict(alike)
            originals.append(Replay(vlm, [one.original for one in group.values()]).states())
            self._replays.append(Replay(vlm, [one.gated for one in group.values()]))
            for number, one in group.items():
                rows += [(number, *row) for row in _rows_of(vlm, one)]

        table = torch.tensor(rows, device=vlm.device)
        sample_numbers, roles, is_first = table[:, :3].unbind(1)
        ids = table[:, 3:].contiguous()  # the reply's token, the fallback's, and the name's
        states = torch.cat(originals)
        logits = vlm.head(states)
        runners_up = logits.scatter(1, ids[:, 2:], -torch.inf).argmax(1)
        ids[:, 1] = torch.where(ids[:, 1] == RUNNER_UP, runners_up, ids[:, 1])
        candidates = torch.cat([logits.topk(LIKELIEST).indices.flatten(), ids.flatten()]).unique()
        self._head = vlm.head.weight[candidates]
        self._others = logits.index_fill(1, candidates, torch.finfo(logits.dtype).min).float().logsumexp(1, True)
        log_probs = self._log_probs(states)
        columns = torch.searchsorted(candidates, ids)
        centre = vlm.head.weight[::MEAN_STRIDE].float().mean(0)
        self.original = Answers(
            states=states.float(),
            original_states=states.float(),
            log_probs=log_probs,
            original_log_probs=log_probs,
            token=columns[:, 0],
            name_tokens=columns[:, 2:],
            text_anchors=normalize(vlm.head.weight[ids[:, 2:]].float() - centre, dim=-1),
            fallback_token=columns[:, 1],
            is_first=is_first.bool(),
            reply=is_first.cumsum(0),
            sample=sample_numbers,
            role=roles,
        )

    def answers(self, edit: Edit) -> Answers:
        states = torch.cat([replay.states(edit) for replay in self._replays])
        return replace(self.original, states=states.float(), log_probs=self._log_probs(states))

    def _log_probs(self, states: Tensor) -> Tensor:
        return torch.cat([(states @ self._head.T).float(), self._others], dim=1).log_softmax(1)


def _rows_of(vlm: VLM, recorded: Recorded) -> Iterator[tuple[int, ...]]:
    sample = recorded.sample
    role, name_ids = _ROLES.index(sample.role), _name_ids(vlm, sample.name)
    within, opening = (_first_id(vlm, text) for text in (sample.fallback, capitalised(sample.fallback)))
    for reply in recorded.original.replies:
        # A first token such as "P" opens many words, and is hard to drop for one alone. So the next counts too.
        openings = [place for place, token in enumerate(reply) if token in name_ids]
        second = openings[-1] + 1 if openings and sample.role == Role.NAMED else None
        for place, token in enumerate(reply):
            if place == second:
                yield role, False, token, RUNNER_UP, *[token] * SPELLINGS
            else:
                yield role, place == 0, token, within if place else opening, *name_ids


def _name_ids(vlm: VLM, name: str) -> list[int]:
    """How the name can open: in either case, in the singular or the plural, and with no space, as after a quote."""
    said = spoken(name) or "?"
    spellings = [cased for form in (said, plural(said)) for cased in (form.lower(), capitalised(form))]
    unspaced = vlm.prompts.tokenizer(spellings[:2], add_special_tokens=False).input_ids
    ids = list(dict.fromkeys([*(_first_id(vlm, spelling) for spelling in spellings), *(own[0] for own in unspaced)]))
    return (ids * SPELLINGS)[:SPELLINGS]


def _first_id(vlm: VLM, word: str) -> int:
    return first_token(vlm, Ask("?", word, "It is"))
