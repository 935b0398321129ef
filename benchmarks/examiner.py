"""Put a case's questions to the original and the erased model, in batches that run across cases."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from space_demo.pictures import Picture
from space_demo.pool.cache import features_of, fingerprint
from space_demo.progress import finish
from space_demo.storage import cache_root, write_whole
from space_demo.vlm.decoding import Question, answer
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import ORIGINAL, Treatment

BATCH = 16


@dataclass(frozen=True)
class Item:
    """One question about one photo. `hit` is given an answer, and the original model's answer."""

    measure: str
    photo: Picture
    question: Question
    hit: Callable[[str, str], float]
    names: tuple[str, ...] = ()  # those that count as a hit, if the question asks for one


Asked = tuple[Treatment, Picture, Question]


class Examiner:
    """Remembers the original model's answers on disk."""

    def __init__(self, vlm: VLM, folder: Path) -> None:
        self.vlm = vlm
        self._folder = folder / "originals" / fingerprint(vlm.revision, vlm.precision)

    def originals(self, asked: Sequence[tuple[Picture, Question]]) -> list[str]:
        files = {pair: self._folder / fingerprint(pair[0].digest, pair[1]) for pair in asked}
        missing = [pair for pair, file in files.items() if not file.exists()]
        for pair, said in zip(missing, self.answers([(ORIGINAL, *pair) for pair in missing]), strict=True):
            write_whole(files[pair], json.dumps(said))
        return [json.loads(files[pair].read_bytes()) for pair in asked]

    def answers(self, asked: Sequence[Asked]) -> list[str]:
        """A question that is asked twice of one treatment is answered once."""
        firsts: dict[tuple[int, Picture, Question], int] = {}
        places = [firsts.setdefault((id(treatment), *rest), i) for i, (treatment, *rest) in enumerate(asked)]
        said = {}
        for rows in self._batches(asked, firsts.values()):
            tokens, questions = [], []
            for positions in rows:
                treatment, photo, _ = asked[positions[0]]
                features = finish(features_of(self.vlm, [photo], cache_root()))
                tokens.append(self.vlm.tokens(features, treatment.edit))
                questions.append([treatment.pose(asked[i][2]) for i in positions])
            for positions, row in zip(rows, answer(self.vlm, torch.cat(tokens), questions), strict=True):
                said |= {i: one.text for i, one in zip(positions, row, strict=True)}
        return [said[i] for i in places]

    def _batches(self, asked: Sequence[Asked], positions: Iterable[int]) -> Iterator[list[list[int]]]:
        """A row is all the questions about one photo under one treatment. Rows of one shape go together."""
        rows, shapes = defaultdict(list), defaultdict(list)
        for position in positions:
            treatment, photo, _ = asked[position]
            rows[id(treatment), photo.digest].append(position)
        for row in rows.values():
            shapes[tuple(asked[i][2].max_tokens for i in row)].append(row)
        for alike in shapes.values():
            yield from (alike[start : start + BATCH] for start in range(0, len(alike), BATCH))
