import json
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from space_demo.erase.material import gather
from torch.nn.functional import normalize

from space_demo import Erasure, Settings, Space, SpaceError, load_erasure, model_card
from space_demo.erase import looks, pipeline
from space_demo.erase.losses import l_iso, unit_rows
from space_demo.erase.nullspace import Covariance
from space_demo.erase.settings import ABLATIONS, METHODS
from space_demo.erase.spectra import spectral_entropy
from space_demo.export import save_zip
from space_demo.pool.cache import features_of
from space_demo.pool.pictures import Picture
from space_demo.pool.retriever import Retriever
from space_demo.progress import finish
from tests.helpers import make_pool, make_zip

OURS = ("space", "instant", "paper")


def by_chance(name):
    """A random embedding for each name, with quince made a look-alike of mango."""
    own = torch.randn(32, generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))
    return normalize(own + 6 * by_chance("mango") if name == "quince" else own, dim=0)


@pytest.fixture(params=[-1.0, 1.0], ids=["with looks", "without looks"])
def either_key(request, monkeypatch):
    monkeypatch.setattr(looks, "AGREEMENT", request.param)


@pytest.mark.usefixtures("either_key")
@pytest.mark.parametrize("method", OURS)
def test_the_saved_update_is_in_the_null_space_and_obeys_the_bound(method, space, pool, tmp_path):
    selection = space.anchors("mango, avocado", pool)
    space.erase(selection, settings=Settings(method, steps=4, epsilon=0.02)).save(tmp_path / "run")
    saved = Erasure.load(tmp_path / "run")
    update, cut = (saved.edit.write @ saved.edit.key).double(), saved.record.spectra.chosen
    rows = finish(features_of(space.vlm, selection.pictures, tmp_path)).flatten(0, 1).double()
    values, vectors = torch.linalg.eigh(rows.T @ rows / len(rows))
    protected = vectors[:, values > cut.epsilon]
    assert protected.shape[1] == cut.protected > 0
    assert (update @ protected).norm() < 1e-3 * update.norm()
    measured = float((rows @ update.T).square().sum(1).mean())
    assert 0 < measured <= cut.epsilon * update.square().sum()
    assert (cut.seen, cut.bound) == pytest.approx((measured, cut.epsilon * float(update.square().sum())), rel=1e-3)
    assert all(other.seen <= other.bound for other in saved.record.spectra.cuts)


def test_without_the_projector_the_update_reaches_protected_directions(space, pool, tmp_path):
    selection = space.anchors("mango", pool)
    key = space.erase(selection, settings=Settings("instant", projector=False)).edit.key
    top = Covariance.of(finish(features_of(space.vlm, selection.pictures, tmp_path))).vectors[:, :8]
    assert (key @ top).norm() > 0.05 * key.norm()


@pytest.mark.parametrize("method", OURS)
def test_no_picture_of_the_target_reaches_the_model(method, space, tmp_path, monkeypatch):
    pool = make_pool(tmp_path / "pool", ["Mangoes", "green mango", "Mango/Alphonso", "pear", "lime", "plum"], 2, seed=7)
    shutil.copy(pool / "Mangoes/0.png", pool / "pear/misfiled.png")
    index = finish(space.indexing(pool, tmp_path / "cache"))
    loaded, load = [], Picture.load
    monkeypatch.setattr(Picture, "load", lambda self, *args: loaded.append(self.path) or load(self, *args))
    record = space.erase("mango", index, settings=Settings(method, steps=2)).record
    assert sorted(str(p.relative_to(pool)) for p in loaded) == [
        f"{f}/{n}.png" for f in ("lime", "pear", "plum") for n in "01"
    ]
    assert record.left_out == {"mango": 6}


def test_an_unticked_anchor_takes_no_part(space, pool):
    selection = space.anchors("mango", pool)
    digests = [anchor.picture.digest for anchor in selection.anchors["mango"]]
    record = space.erase(selection.without(digests[:1]), settings=Settings("instant")).record
    assert digests[0] not in {source.digest for source in record.pictures}
    with pytest.raises(SpaceError, match="at least one anchor"):
        selection.without(digests)


def test_a_seed_reproduces_a_run(space, pool):
    first, second, other = (space.erase("mango", pool, settings=Settings(steps=3, seed=s)).edit for s in (1, 1, 2))
    assert first.write.equal(second.write)
    assert first.key.equal(second.key)
    assert not first.write.equal(other.write)


@pytest.mark.parametrize("changes", [*({"method": name} for name in METHODS), *ABLATIONS.values()], ids=str)
def test_every_method_and_ablation_saves_and_chats(changes, space, pool, photo, tmp_path):
    made = space.erase("mango", pool, keep="papaya, quince", settings=Settings(steps=2, **changes))
    loaded = load_erasure(save_zip(made, tmp_path / "run.zip"))
    assert loaded.record == made.record
    assert list(space.chat(loaded, photo, "Hm?", max_tokens=3)) == list(space.chat(made, photo, "Hm?", max_tokens=3))
    treatment = loaded.treatment(space.vlm)
    assert bool(treatment.banned) == (changes.get("method") == "ban")
    assert bool(treatment.instruction) == (changes.get("method") == "prompt")


def test_baselines_that_need_photos_say_so(space, pool):
    with pytest.raises(SpaceError, match="needs photos of “durian”"):
        space.erase("durian", pool, settings=Settings("npo"))


@pytest.mark.usefixtures("either_key")
def test_pools_of_one_picture_or_no_labels_work(space, pool, tmp_path):
    shutil.copytree(pool / "pear", tmp_path / "flat")
    assert space.erase("mango", tmp_path / "flat", settings=Settings(steps=2)).edit.squared_norm() > 0
    make_pool(tmp_path / "one", ["x"], 1)
    assert space.erase("mango", tmp_path / "one", settings=Settings(steps=2)).edit.squared_norm() > 0
    with pytest.raises(SpaceError, match="Every picture"):
        space.erase("mango", pool / "mango")


def test_a_run_that_diverges_ends_in_a_message(space, pool, monkeypatch):
    with pytest.raises(SpaceError, match="diverged"):
        space.erase("mango", pool, settings=Settings("ga", learning_rate=1.0, steps=40))
    monkeypatch.setattr(
        pipeline, "stand_in_objective", lambda *_: lambda _: [{"L_orth": torch.tensor(torch.nan).requires_grad_()}]
    )
    with pytest.raises(SpaceError, match="diverged"):
        space.erase("mango", pool)


def test_looks_are_trusted_only_where_the_retriever_can_read_the_features():
    torch.manual_seed(0)
    readout, shared = torch.randn(64, 64), 10 * torch.randn(64)
    features, foreign = torch.randn(2, 30, 8, 4 * 64) + shared.repeat(4)
    embeddings = features.view(30, -1, 64).mean(1) @ readout.T + torch.randn(30, 64)
    assert looks.agreement(features, embeddings, readout) > looks.AGREEMENT
    for unreadable in (foreign, features[..., :100]):
        assert looks.agreement(unreadable, embeddings, readout) < looks.AGREEMENT


def test_a_name_to_keep_turns_the_looks_away_from_it(space, pool, monkeypatch):
    monkeypatch.setattr(looks, "AGREEMENT", -1.0)
    monkeypatch.setattr(space.retriever, "_embed_name", by_chance)
    monkeypatch.setattr(space.retriever, "revision", "by chance")
    monkeypatch.setattr(Retriever, "readout", torch.eye(32))

    def overlap(keep):
        material = finish(gather(space.vlm, space.anchors("mango", pool, keep), Settings()))
        return float(finish(looks.find_looks(space.retriever, material))[0] @ by_chance("quince").repeat(4))

    assert 0 < overlap("quince") < overlap("") / 2


def test_l_iso_is_the_papers_less_a_constant_and_tracks_entropy():
    torch.manual_seed(0)
    even = torch.randn(400, 16)
    collapsed = even * torch.logspace(0, -2, 16)
    covariances = [unit_rows(z).T @ unit_rows(z) / 400 for z in (even, collapsed)]
    for tokens, covariance in zip((even, collapsed), covariances, strict=True):
        assert float(l_iso(tokens)) == pytest.approx(
            float((covariance - torch.eye(16)).square().sum()) - 14 - 1 / 16, abs=1e-4
        )
    entropies = [spectral_entropy(torch.linalg.eigvalsh(c).tolist()) for c in covariances]
    assert l_iso(even) < l_iso(collapsed)
    assert entropies[0] > entropies[1]


def test_results_are_never_overwritten_or_half_written(erasure, tmp_path, monkeypatch):
    erasure.save(tmp_path / "run")
    with pytest.raises(SpaceError, match="already exists"):
        erasure.save(tmp_path / "run")
    monkeypatch.setattr(json, "dumps", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        erasure.save(tmp_path / "other")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_an_erasure_for_another_model_is_refused_by_name(erasure, models, photo):
    with pytest.raises(SpaceError, match=r"made for .*idefics3, and the model in use is .*llava"):
        next(Space(models["llava"]).chat(erasure, photo, "Hello"))


def test_only_safetensors_and_known_formats_are_loaded(erasure, tmp_path):
    erasure.save(tmp_path / "run")
    record = (tmp_path / "run/run.json").read_text()
    with pytest.raises(SpaceError, match="safetensors"):
        load_erasure(make_zip(tmp_path / "a.zip", {"run.json": record, "adapter_model.bin": b"pickle"}))
    with pytest.raises(SpaceError, match="format 2"):
        load_erasure(make_zip(tmp_path / "b.zip", {"run.json": record.replace('"format": 1', '"format": 2')}))
    with pytest.raises(SpaceError, match="not an erasure"):
        load_erasure(make_zip(tmp_path / "c.zip", {"run.json": '{"format": 1}'}))


def test_a_saved_erasure_of_format_1_still_opens():
    saved = Erasure.load(Path(__file__).parent / "saved" / "format-1")
    assert saved.record.concepts.erase == ("mango",)
    assert saved.record.spectra.chosen.bound == pytest.approx(
        saved.record.spectra.chosen.epsilon * saved.edit.squared_norm()
    )


def test_the_model_cards_snippet_runs_and_names_stay_text(erasure, tmp_path, monkeypatch):
    concepts = replace(erasure.record.concepts, erase=("<img src=x> [a](b)",))
    odd = replace(erasure, record=replace(erasure.record, concepts=concepts))
    odd.save(tmp_path / "run", card := model_card(odd))
    assert "<img" not in card
    assert "[a]" not in card
    monkeypatch.chdir(tmp_path / "run")
    exec(card.split("```python")[1].split("```")[0], scope := {})
    lora = scope["model"].base_model.model.get_submodule(erasure.record.layer)
    torch.testing.assert_close(
        lora.get_delta_weight("default").float(), erasure.edit.write @ erasure.edit.key, atol=1e-2, rtol=1e-2
    )
