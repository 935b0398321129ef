import json
import re
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pytest
import torch

from space_demo import METHODS, Erasure, Settings, Space, SpaceError, add_method, load_erasure, model_card
from space_demo.erase import pipeline
from space_demo.erase.batch import Batch
from space_demo.erase.lora import TrainedLora
from space_demo.erase.losses.l_iso import anisotropy, spectrum
from space_demo.erase.optimizer import RankwiseAdam
from space_demo.erase.preparing import prepare_model
from space_demo.erase.recipe import RECIPE
from space_demo.erase.recordings import Recorded
from space_demo.erase.samples import Role, dcsi_samples, general_samples
from space_demo.erase.settings import ABLATIONS
from space_demo.erase.spectra import spectral_entropy
from space_demo.naming.matching import plural
from space_demo.pictures import Picture
from space_demo.progress import finish
from space_demo.saved.export import save_zip
from space_demo.vlm.edit import Edit
from space_demo.vlm.likelihood import read
from tests.helpers import make_pool, task_for

OURS = ("space", "instant", "paper")


def updates(erasure):
    return torch.cat([lora.update.flatten() for lora in erasure.edit.layers.values()])


def retained_inputs(space, task):
    """By layer."""
    samples = finish(general_samples(task))
    recordings = [Recorded.of(space.vlm, sample, len(task.adapted)).original for sample in samples]
    rows = torch.cat([inputs for one in recordings for inputs in (one.reply_inputs, one.prompt_inputs)], dim=1)
    return dict(zip(task.adapted, rows.double(), strict=True))


@pytest.mark.parametrize("method", ["space", "paper"])
def test_each_saved_layer_is_in_its_null_space_and_obeys_the_bound(method, space, pool, tmp_path):
    settings = Settings(method, steps=3, epsilon=0.01)
    space.erase("mango, avocado", pool, settings=settings).save(tmp_path / "run")
    saved = Erasure.load(tmp_path / "run")
    assert list(saved.record.spectra) == space.vlm.decoder.paths
    for path, rows in retained_inputs(space, task_for(space, "mango, avocado", pool, settings=settings)).items():
        update, spectra = saved.edit.layers[path].update.double(), saved.record.spectra[path]
        cut = spectra.chosen
        values, vectors = torch.linalg.eigh(rows.T @ rows / len(rows))
        protected = vectors[:, values > cut.epsilon]
        assert protected.shape[1] == cut.protected > 0
        assert (update @ protected).norm() < 1e-3 * update.norm()
        measured, bound = float((rows @ update.T).square().sum(1).mean()), cut.epsilon * float(update.square().sum())
        assert 0 < measured <= bound
        assert (cut.seen, cut.bound) == pytest.approx((measured, bound), rel=1e-3)
        assert all(other.seen <= other.bound * 1.001 for other in spectra.cuts)


def test_without_the_projector_the_update_reaches_protected_directions(space, pool):
    settings = Settings("paper", steps=2, projector=False)
    edit = space.erase("mango", pool, settings=settings).edit
    for path, rows in retained_inputs(space, task_for(space, "mango", pool, settings=settings)).items():
        leading = torch.linalg.eigh(rows.T @ rows).eigenvectors[:, -8:].float()
        assert (edit.layers[path].key @ leading).norm() > 0.1 * edit.layers[path].key.norm()


def test_the_papers_method_is_a_lora_of_the_language_model_that_starts_from_zero(space, pool):
    made = space.erase("mango", pool, settings=Settings("paper", steps=3, rank=3, layers=1))
    assert {path: len(lora.key) for path, lora in made.edit.layers.items()} == {space.vlm.decoder.paths[-1]: 3}
    first, *_, last = made.record.losses
    other_start = space.erase("mango", pool, settings=Settings("paper", steps=1, rank=5, seed=1))
    assert other_start.record.losses[0] == pytest.approx(first, rel=0.01)
    assert last["L_orth"] < first["L_orth"]


@pytest.mark.parametrize(("name", "many"), [("peach", "peaches"), ("teddy bears", "teddy bears"), ("猫", "猫")])
def test_a_name_is_trained_against_in_its_true_plural(name, many):
    assert plural(name) == many


def test_a_replay_gives_what_the_whole_model_gives(models, pool):
    """Exactly so for the last layer, whose change of the prompt's slots no reply can see."""
    space = Space(models["idefics3"], retriever=models["retriever"], dtype="float32")
    edit = space.erase("mango", pool, settings=Settings("paper", steps=3, layers=1)).edit
    samples = finish(dcsi_samples(task_for(space, "mango", pool), None))
    assert {sample.role for sample in samples} == set(Role) - {Role.TARGET}
    for layers, tried in ((2, Edit({})), (1, edit)):
        rows = [read(space.vlm, s.tokens if s.tokens is None else s.tokens[None], [s.asks], [tried]) for s in samples]
        whole = torch.stack([reading.log_prob for [row] in rows for reading in row])
        answers = Batch(space.vlm, [Recorded.of(space.vlm, sample, layers) for sample in samples]).answers(tried)
        # The logits outside the candidates are held, which the edited model's need not be.
        torch.testing.assert_close(answers.reply_log_probs, whole, atol=1e-3, rtol=0.01 if tried.layers else 1e-4)


@pytest.mark.parametrize("family", ["llava", "internvl", "smolvlm"])
@pytest.mark.parametrize("quantize", ["none", "4bit"])
def test_every_method_runs_on_every_family(family, quantize, models, pool):
    space = Space(models[family], quantize, models["retriever"])
    selection = space.anchors("mango", pool, settings=Settings(anchors=2))
    for name, method in METHODS.items():
        if not method.without_weights:
            made = finish(space.erasing(selection, Settings(name, steps=2), check=False))
            assert all(lora.update.any() for lora in made.treatment(space.vlm).edit.layers.values()), name


@pytest.mark.parametrize("method", OURS)
def test_no_picture_of_the_target_is_learnt_from(method, space, tmp_path, monkeypatch):
    pool = make_pool(tmp_path / "pool", ["Mangoes", "green mango", "Mango/Alphonso", "pear", "lime", "plum"], 2, seed=7)
    shutil.copy(pool / "Mangoes/0.png", pool / "pear/misfiled.png")
    settings = Settings(method, steps=2, retained=48)
    selection = space.anchors("mango", finish(space.indexing(pool, tmp_path / "cache")), settings=settings)
    finish(prepare_model(space.vlm, space.retriever))
    loaded, load = [], Picture.load
    monkeypatch.setattr(Picture, "load", lambda self, *args: loaded.append(self.path) or load(self, *args))
    record = finish(space.erasing(selection, settings, check=False)).record
    others = [f"{folder}/{number}.png" for folder in ("lime", "pear", "plum") for number in "01"]
    assert sorted(path.relative_to(pool).as_posix() for path in loaded) == ([] if method == "instant" else others)
    assert record.left_out == {"mango": 6}


def test_general_photos_whose_captions_name_the_concept_or_a_kind_are_left_out(space, pool):
    task = task_for(space, "dog", pool)
    captions = ["A barn.", "Two dogs run.", "A beagle on a lawn.", "A lake."]
    photos = [replace(task.calibration.photos[0], caption=caption) for caption in captions]
    samples = finish(general_samples(replace(task, calibration=replace(task.calibration, photos=photos))))
    assert [sample.asks[0].reply for sample in samples if sample.tokens is not None] == ["A barn.", "A lake."]


def test_the_record_is_true(space, pool):
    def anchors_of(selection, settings):
        record = space.erase(selection, settings=settings).record
        assert json.loads(json.dumps(asdict(RECIPE))).items() <= record.recipe.items()
        return record.settings.anchors, sum(bool(source.anchor_of) for source in record.pictures)

    assert anchors_of(space.anchors("mango", pool), Settings("instant", anchors=1)) == (1, 1)
    assert anchors_of(space.anchors("mango", pool, settings=Settings(anchors=2)), Settings("instant")) == (2, 2)


def test_a_results_key_covers_the_recipe_the_retriever_and_the_request(space, pool, monkeypatch):
    def key(concept="mango", **request):
        return pipeline.result_key(space.vlm, space.retriever, space.anchors(concept, pool, **request), Settings())

    keys = [key(), key(keep="quince"), key(question="Hm?"), key(instead="pear")]
    assert key("Mangoes") == keys[0]
    monkeypatch.setattr(pipeline, "RECIPE", replace(RECIPE, rivals=9))
    keys.append(key())
    monkeypatch.setattr(space.retriever, "revision", "another")
    assert len({*keys, key()}) == 6


@pytest.mark.parametrize("ablation", ABLATIONS)
def test_every_part_of_the_paper_moves_the_weights_and_none_the_gate(ablation, space, pool):
    full = space.erase("mango", pool, settings=Settings("space", steps=2))
    ablated = space.erase("mango", pool, settings=Settings("space", steps=2, **ABLATIONS[ablation]))
    last, fc1 = space.vlm.decoder.paths[-1], space.vlm.tail.fc1
    assert not ablated.edit.layers[last].update.equal(full.edit.layers[last].update)
    assert ablated.edit.layers[fc1].key.equal(full.edit.layers[fc1].key)


def test_a_loss_of_ones_own_trains_and_reopens_without_its_code(space, pool, photo, tmp_path):
    def l_unlikely(answers):
        return answers.of("named").reply_log_probs.mean()

    paper = METHODS["paper"]
    add_method(replace(paper, name="mine", losses={"L_task": paper.losses["L_task"], "L_unlikely": l_unlikely}))
    try:
        made = space.erase("mango", pool, settings=Settings("mine", steps=3))
    finally:
        del METHODS["mine"]
    assert made.record.losses[-1]["L_unlikely"] < made.record.losses[0]["L_unlikely"]
    made.save(tmp_path / "run")
    reopened = load_erasure(tmp_path / "run")
    assert updates(reopened).equal(updates(made))
    assert list(space.chat(reopened, photo, "Hm?", max_tokens=3)) == list(space.chat(made, photo, "Hm?", max_tokens=3))
    assert "mine" in model_card(reopened)
    with pytest.raises(SpaceError, match="no method “mine”"):
        space.erase("mango", pool, settings=Settings("mine"))
    with pytest.raises(SpaceError, match="built-in"):
        add_method(paper)


def test_the_manuals_own_loss_runs_as_printed(space, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[1] / "docs/method.md").read_text("utf-8")
    [example] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    monkeypatch.setattr("space_demo.Space", lambda: space)
    monkeypatch.setitem(METHODS, "unlikely", None)  # so that it is removed afterwards
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    first, *_, last = load_erasure("no-cat").record.losses
    assert last["L_unlikely"] < first["L_unlikely"]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_erasing_works_where_gradients_are_off(mode, models, erasure, pool):
    with mode():
        made = Space(models["idefics3"], retriever=models["retriever"]).erase(
            "mango", pool, settings=Settings("space", steps=3)
        )
    torch.testing.assert_close(updates(made), updates(erasure), atol=1e-3, rtol=1e-3)


def test_an_unticked_anchor_takes_no_part(space, pool):
    selection = space.anchors("mango", pool)
    digests = [anchor.picture.digest for anchor in selection.anchors["mango"]]
    fewer = space.erase(selection.without(digests[:1]), settings=Settings("paper", steps=2))
    assert digests[0] not in {source.digest for source in fewer.record.pictures}
    assert not updates(fewer).equal(updates(space.erase(selection, settings=Settings("paper", steps=2))))
    with pytest.raises(SpaceError, match="at least one anchor"):
        selection.without(digests)


def test_a_seed_reproduces_a_run(space, pool):
    first, second, other = (space.erase("mango", pool, settings=Settings("paper", steps=3, seed=s)) for s in (1, 1, 2))
    assert updates(first).equal(updates(second))
    assert not updates(first).equal(updates(other))


@pytest.mark.parametrize("changes", [*({"method": name} for name in METHODS), *ABLATIONS.values()], ids=str)
def test_every_method_and_ablation_saves_and_chats(changes, space, pool, photo, tmp_path):
    made = space.erase(
        "mango", pool, keep="papaya, quince", settings=Settings(**{"method": "space", "steps": 2} | changes)
    )
    loaded = load_erasure(save_zip(made, tmp_path / "run.zip"))
    assert loaded.record == replace(made.record, model="./idefics3", retriever="./retriever")
    assert list(space.chat(loaded, photo, "Hm?", max_tokens=3)) == list(space.chat(made, photo, "Hm?", max_tokens=3))
    treatment = loaded.treatment(space.vlm)
    assert bool(treatment.banned) == (changes.get("method") == "ban")
    assert bool(treatment.instruction) == (changes.get("method") == "prompt")


def test_baselines_that_need_photos_say_so(space, pool):
    with pytest.raises(SpaceError, match="needs photos of “durian”"):
        space.erase("durian", pool, settings=Settings("npo"))


def test_pools_of_one_picture_or_no_labels_work(space, pool, tmp_path):
    shutil.copytree(pool / "pear", tmp_path / "flat")
    assert updates(space.erase("mango", tmp_path / "flat", settings=Settings("space", steps=2))).any()
    make_pool(tmp_path / "one", ["x"], 1)
    assert updates(space.erase("mango", tmp_path / "one", settings=Settings("space", steps=2))).any()
    with pytest.raises(SpaceError, match="Every picture"):
        space.erase("mango", pool / "mango")


def test_a_run_that_diverges_ends_in_a_message(space, pool, monkeypatch):
    losses = {"L_nan": lambda answers: torch.nan * answers.states.sum()}
    monkeypatch.setitem(METHODS, "paper", replace(METHODS["paper"], losses=losses))
    with pytest.raises(SpaceError, match="diverged"):
        space.erase("mango", pool, settings=Settings("paper"))


@pytest.mark.parametrize("rows", [10, 400])
def test_l_iso_is_the_papers_less_a_constant_and_tracks_entropy(rows):
    torch.manual_seed(0)
    even = torch.randn(rows, 16)
    collapsed = even * torch.logspace(0, -2, 16)
    for features in (even, collapsed):
        unit = torch.nn.functional.normalize(features - features.mean(0), dim=1)
        papers = (unit.T @ unit / rows - torch.eye(16)).square().sum()
        assert float(anisotropy(features)) == pytest.approx(float(papers) - 14 - 1 / 16, abs=1e-4)
    assert anisotropy(even) < anisotropy(collapsed)
    assert spectral_entropy(spectrum(even)) > spectral_entropy(spectrum(collapsed))


def test_a_step_inside_the_null_space_keeps_each_rank_s_direction_and_has_the_size_of_its_rate():
    dice = torch.Generator().manual_seed(0)
    lora = TrainedLora.start(torch.ones(3, 40), 12, 1.0, 4, None, dice)
    factors = lora.free_key, lora.free_write
    starts = [factor.detach().clone() for factor in factors]
    for factor in factors:
        factor.grad = torch.randn(factor.shape, generator=dice) ** 3
    RankwiseAdam([lora], 0.1).step()
    for factor, start, along, size in zip(factors, starts, (1, 0), (0.12, 0.1), strict=True):
        step = start - factor.detach()
        torch.testing.assert_close(torch.cosine_similarity(step, factor.grad, along), torch.ones(4))
        torch.testing.assert_close(step.square().mean(along).sqrt(), torch.full((4,), size))
