import pytest

from space_demo import Settings, SpaceError
from space_demo.vlm.decoding import Question, answer


def test_with_no_photo_both_models_answer_from_the_words(space, erasure):
    [[alone]] = answer(space.vlm, None, [[Question(("Hello.", "Hi.", "What is a mango?"), 6)]])
    *_, answers = space.chat(erasure, None, "What is a mango?", [("Hello.", "Hi.", "Hi.")], max_tokens=6)
    assert alone.text
    assert answers == (alone.text, alone.text)


def test_strength_scales_the_edit(space, erasure, photo, monkeypatch):
    *_, (before, after) = space.chat(erasure, photo, "What is this?", max_tokens=6, strength=0)
    assert before == after
    scaled, asked = type(erasure.edit).scaled, []
    monkeypatch.setattr(type(erasure.edit), "scaled", lambda edit, by: asked.append(by) or scaled(edit, by))
    list(space.chat(erasure, photo, "What is this?", max_tokens=1, strength=0.5))
    assert asked == [0.5]
    with pytest.raises(SpaceError, match="from 0 up"):
        list(space.chat(erasure, photo, "What is this?", strength=float("nan")))


@pytest.mark.parametrize(
    "turn", [("Hi", "word " * 10**6, "Hi"), ("Hi", "Hi", "word " * 10**6)], ids=["before", "after"]
)
def test_a_huge_answer_in_the_history_is_refused_before_it_is_tokenized(turn, space, erasure, photo, monkeypatch):
    tail, read = space.vlm.prompts.tail, []
    monkeypatch.setattr(space.vlm.prompts, "tail", lambda turns: read.extend(turns) or tail(turns))
    with pytest.raises(SpaceError, match="longer than the model can read"):
        list(space.chat(erasure, photo, "And?", [turn]))
    assert sum(map(len, read)) < 100


def test_a_selection_is_erased_with_its_own_settings(space, pool):
    settings = Settings("ban", seed=7)
    assert space.erase(space.anchors("mango", pool, settings=settings)).record.settings == settings
