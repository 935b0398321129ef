import json
import shutil
from dataclasses import asdict, replace

import pytest
import torch

from space_demo import Erasure, Settings, Space, SpaceError, load_erasure
from space_demo.erase import pipeline
from space_demo.erase.background import background_of
from space_demo.erase.gate import Gates
from space_demo.erase.losses import l_iso, unit_covariance
from space_demo.erase.paper import NamedLora
from space_demo.erase.preview import BRIGHTEST, firing
from space_demo.erase.recipe import RECIPE
from space_demo.erase.rivals import rivals_of
from space_demo.erase.settings import ABLATIONS, METHODS, Method
from space_demo.erase.spectra import spectral_entropy
from space_demo.erase.task import Task
from space_demo.pictures import Picture
from space_demo.progress import finish
from space_demo.saved.export import save_zip
from tests.helpers import make_pool

OURS = ("space", "instant", "paper")


def task_for(space, concepts, pool, keep=(), method="space"):
    return finish(Task.of(space.vlm, space.retriever, space.anchors(concepts, pool, keep), Settings(method)))


def updates(erasure):
    return torch.cat([lora.update.flatten() for lora in erasure.edit.layers.values()])


@pytest.mark.parametrize("method", OURS)
def test_the_saved_update_is_in_the_null_space_and_obeys_the_bound(method, space, pool, tmp_path):
    space.erase("mango, avocado", pool, settings=Settings(method, steps=3)).save(tmp_path / "run")
    saved = Erasure.load(tmp_path / "run")
    task = task_for(space, "mango, avocado", pool, method=method)
    update = saved.edit.layers[task.layer].update.double()
    cut = saved.record.spectra.chosen
    rows = task.retained.double()
    values, vectors = torch.linalg.eigh(rows.T @ rows / len(rows))
    protected = vectors[:, values > cut.epsilon]
    assert protected.shape[1] == cut.protected > 0
    assert (update @ protected).norm() < 1e-3 * update.norm()
    measured = float((rows @ update.T).square().sum(1).mean())
    assert 0 < measured <= cut.epsilon * update.square().sum()
    assert (cut.seen, cut.bound) == pytest.approx((measured, cut.epsilon * float(update.square().sum())), rel=1e-3)
    assert all(other.seen <= other.bound * 1.001 for other in saved.record.spectra.cuts)


def test_the_papers_method_starts_from_zero(space, pool):
    task = task_for(space, "mango", pool, method="paper")
    assert not NamedLora(task).edit(task.null_space).layers[task.layer].update.any()


def test_without_the_projector_the_update_reaches_protected_directions(space, pool):
    edit = space.erase("mango", pool, settings=Settings("instant", projector=False)).edit
    key = edit.layers[space.vlm.tail.fc1].key
    assert (key @ task_for(space, "mango", pool).null_space.protected).norm() > 0.05 * key.norm()


@pytest.mark.parametrize("method", OURS)
def test_no_picture_of_the_target_is_learnt_from(method, space, tmp_path, monkeypatch):
    pool = make_pool(tmp_path / "pool", ["Mangoes", "green mango", "Mango/Alphonso", "pear", "lime", "plum"], 2, seed=7)
    shutil.copy(pool / "Mangoes/0.png", pool / "pear/misfiled.png")
    settings = Settings(method, steps=2, retained=48)
    selection = space.anchors("mango", finish(space.indexing(pool, tmp_path / "cache")), settings=settings)
    finish(background_of(space.vlm, space.retriever))
    loaded, load = [], Picture.load
    monkeypatch.setattr(Picture, "load", lambda self, *args: loaded.append(self.path) or load(self, *args))
    record = finish(pipeline.erase(space.vlm, selection, settings, space.retriever, check=False)).record
    others = [f"{folder}/{number}.png" for folder in ("lime", "pear", "plum") for number in "01"]
    assert sorted(path.relative_to(pool).as_posix() for path in loaded) == others
    assert record.left_out == {"mango": 6}


def test_the_background_loses_its_pictures_of_the_concept_and_of_its_kinds(space, pool):
    background = finish(background_of(space.vlm, space.retriever))
    each = background.features.shape[1]
    for concept, labels in (("rocket", ["rocket"]), ("person", ["astronaut", "photographer with a camera"])):
        others = sum(label not in labels for label in background.labels)
        assert others < len(background.labels)
        assert len(task_for(space, concept, pool).retained) == others * each


def test_a_category_gets_gates_for_its_kinds_and_spares_only_what_is_not_one(space, pool):
    names = [gate.name for gate in Gates(task_for(space, "dog", pool, keep="husky")).gates]
    assert names[0] == "dog"
    assert "beagle" in names
    assert "husky" not in names
    rivals = rivals_of(space.retriever, space.anchors("fruit", "starter", keep="pear"), "fruit")
    assert "pear" in rivals
    assert not {"mango", "apple", "banana"} & set(rivals)
    assert "beagle" in rivals_of(space.retriever, space.anchors("Doberman", pool, keep="beagle"), "Doberman")
    assert "boy" not in rivals_of(space.retriever, space.anchors("woman", pool), "woman")


def test_the_preview_marks_the_patches_that_the_saved_adapter_fires_on(space, pool, photos):
    selection = space.anchors("mango", pool)
    edit = space.erase(selection, settings=Settings("instant")).edit
    neurons = edit.layers[space.vlm.tail.fc2].key.argmax(1)
    features = space.vlm.features([Picture.at(path).load() for path in sorted(photos.glob("*/0.png"))])
    excess = space.vlm.tail.neurons(features, edit)[..., neurons].amax(-1) / RECIPE.sharpness
    marked = torch.stack([firing(space.vlm, space.retriever, selection, one).flatten() for one in features])
    assert 0 < marked.count_nonzero() < marked.numel()
    torch.testing.assert_close(marked, (excess / BRIGHTEST).clamp(0, 1), atol=0.003, rtol=0)


def test_an_edit_acts_in_proportion_to_its_strength(space, erasure, photos):
    features = space.vlm.features([Picture.at(path).load() for path in sorted(photos.glob("*/0.png"))])
    tenth, half, whole = (space.vlm.tail.patches(features, erasure.edit.scaled(s)) for s in (0.1, 0.5, 1))
    assert ((half - tenth) / 0.4 - (whole - half) / 0.5).norm() < 0.05 * (whole - half).norm()
    assert space.vlm.tokens(features, erasure.edit.scaled(0)).equal(space.vlm.tokens(features))
    assert not space.vlm.tokens(features, erasure.edit).equal(space.vlm.tokens(features))


def test_the_record_is_true(space, pool):
    def anchors_of(selection, settings):
        record = space.erase(selection, settings=settings).record
        assert json.loads(json.dumps(asdict(RECIPE))) == record.recipe
        return record.settings.anchors, sum(bool(source.anchor_of) for source in record.pictures)

    assert anchors_of(space.anchors("mango", pool), Settings("instant", anchors=1)) == (1, 1)
    assert anchors_of(space.anchors("mango", pool, settings=Settings(anchors=2)), Settings("instant")) == (2, 2)


def test_a_results_key_covers_the_recipe_the_retriever_and_the_request(space, pool, monkeypatch):
    def key(concept="mango", **request):
        return pipeline.result_key(space.vlm, space.retriever, space.anchors(concept, pool, **request), Settings())

    keys = [key(), key(keep="quince"), key(question="Hm?"), key(instead="pear")]
    assert key("Mangoes") == keys[0]
    monkeypatch.setattr(pipeline, "RECIPE", replace(RECIPE, threshold=9))
    keys.append(key())
    monkeypatch.setattr(space.retriever, "revision", "another")
    assert len({*keys, key()}) == 6


def test_dropping_a_loss_changes_only_the_training(space, pool):
    start = space.erase("mango", pool, settings=Settings("instant"))
    assert updates(space.erase("mango", pool, settings=Settings("instant", orth_weight=0))).equal(updates(start))
    full, ablated = (space.erase("mango", pool, settings=Settings(steps=2, orth_weight=w)) for w in (1, 0))
    fc1 = space.vlm.tail.fc1
    assert ablated.edit.layers[fc1].key.equal(start.edit.layers[fc1].key)
    assert ablated.record.losses[0] == full.record.losses[0]
    assert not updates(ablated).equal(updates(full))


def test_a_method_with_an_unknown_objective_runs_no_other_in_its_place(space, pool, monkeypatch):
    monkeypatch.setitem(METHODS, "new", Method("", "gate", "unwritten", 2, 0.1))
    with pytest.raises(KeyError, match="unwritten"):
        space.erase("mango", pool, settings=Settings("new"))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_erasing_works_where_gradients_are_off(mode, models, erasure, pool):
    with mode():
        made = Space(models["idefics3"], retriever=models["retriever"]).erase("mango", pool, settings=Settings(steps=3))
    torch.testing.assert_close(updates(made), updates(erasure), atol=1e-3, rtol=1e-3)


def test_an_unticked_anchor_takes_no_part(space, pool):
    selection = space.anchors("mango", pool)
    digests = [anchor.picture.digest for anchor in selection.anchors["mango"]]
    record = space.erase(selection.without(digests[:1]), settings=Settings("instant")).record
    assert digests[0] not in {source.digest for source in record.pictures}
    with pytest.raises(SpaceError, match="at least one anchor"):
        selection.without(digests)


def test_a_seed_reproduces_a_run(space, pool):
    first, second, other = (space.erase("mango", pool, settings=Settings(steps=3, seed=s)) for s in (1, 1, 2))
    assert updates(first).equal(updates(second))
    assert not updates(first).equal(updates(other))


@pytest.mark.parametrize("changes", [*({"method": name} for name in METHODS), *ABLATIONS.values()], ids=str)
def test_every_method_and_ablation_saves_and_chats(changes, space, pool, photo, tmp_path):
    made = space.erase("mango", pool, keep="papaya, quince", settings=Settings(steps=2, **changes))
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
    assert updates(space.erase("mango", tmp_path / "flat", settings=Settings(steps=2))).any()
    make_pool(tmp_path / "one", ["x"], 1)
    assert updates(space.erase("mango", tmp_path / "one", settings=Settings(steps=2))).any()
    with pytest.raises(SpaceError, match="Every picture"):
        space.erase("mango", pool / "mango")


def test_a_run_that_diverges_ends_in_a_message(space, pool, monkeypatch):
    with pytest.raises(SpaceError, match="diverged"):
        space.erase("mango", pool, settings=Settings("ga", learning_rate=1.0, steps=40))
    monkeypatch.setattr("space_demo.erase.dcsi.l_iso", lambda patches: torch.nan * patches.sum())
    with pytest.raises(SpaceError, match="diverged"):
        space.erase("mango", pool)


def test_l_iso_is_the_papers_less_a_constant_and_tracks_entropy():
    torch.manual_seed(0)
    even = torch.randn(400, 16)
    collapsed = even * torch.logspace(0, -2, 16)
    covariances = [unit_covariance(z) for z in (even, collapsed)]
    for tokens, covariance in zip((even, collapsed), covariances, strict=True):
        assert float(l_iso(tokens)) == pytest.approx(
            float((covariance - torch.eye(16)).square().sum()) - 14 - 1 / 16, abs=1e-4
        )
    entropies = [spectral_entropy(torch.linalg.eigvalsh(c).tolist()) for c in covariances]
    assert l_iso(even) < l_iso(collapsed)
    assert entropies[0] > entropies[1]
