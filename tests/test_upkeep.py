"""The cache: what is deleted from it, what never is, and how damage heals."""

import os
import threading
import time

import pytest
import torch

from space_demo.cli import main
from space_demo.hosting import upkeep
from space_demo.limits import LIMITS, read_limits
from space_demo.pool.cache import TensorCache
from space_demo.pool.packs import fetch_pack, pack_folder
from space_demo.pool.sources import open_pool
from space_demo.pool.starter import example_photos
from space_demo.progress import finish
from space_demo.saved.results import recall, remember
from space_demo.scoring.general import reading_exams
from space_demo.storage import cache_root
from tests.helpers import loopback, make_zip, png


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPACE_CACHE", str(tmp_path / "cache"))
    return cache_root()


def put(path, minutes_ago, size=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    for aged in (path, path.parent):
        os.utime(aged, (0, time.time() - 60 * minutes_ago))
    return path


@pytest.mark.parametrize(("typed", "read"), [("30,000", 30_000), ("1,000,000", 10**6), (" 7 ", 7), ("", 20_000)])
def test_a_limit_is_read_as_the_docs_write_it(typed, read, monkeypatch):
    monkeypatch.setenv("SPACE_MAX_ZIP_FILES", typed)
    assert read_limits().zip_files == read


@pytest.mark.parametrize("typed", ["1,5", "many", "0", "-3"])
def test_a_mistyped_limit_is_named(typed, monkeypatch):
    monkeypatch.setenv("SPACE_MAX_ZIP_FILES", typed)
    with pytest.raises(SystemExit, match="SPACE_MAX_ZIP_FILES must be a whole number"):
        read_limits()


def test_first_uses_of_a_pack_share_one_download_of_unknown_size(cache, tmp_path, monkeypatch):
    body, requests = make_zip(tmp_path / "a.zip", {"repo/dataset/images/a.png": "pixels"}).read_bytes(), []

    def respond(handler):
        requests.append(handler.path)
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(body)

    with loopback(respond) as url:
        monkeypatch.setenv("SPACE_PACK_MIRROR", url)
        first, second = fetch_pack("everyday"), fetch_pack("everyday")
        assert str(next(first)) == "Downloading: 0 MB so far"
        assert "Waiting for the download" in next(second).stage
        elsewhere = threading.Thread(target=finish, args=[first])
        elsewhere.start()
        finish(second)
        elsewhere.join()
    assert len(requests) == 1
    assert (pack_folder("everyday") / "a.png").exists()


def test_typed_names_and_idle_visitors_expire_and_pictures_stay(cache):
    gone = [put(cache / name, 121) for name in ("answers/a", "new-kind/m/a", "results/r/run.json", "visitors/v/a")]
    kept = [put(cache / name, 121) for name in ("features/m/a", "pools/p/a.jpg", "calibration/m/a")]
    kept += [put(cache / name, 119) for name in ("answers/b", "results/s/run.json", "visitors/w/a")]
    upkeep.expire_visitors()
    assert upkeep.trim_cache() == 3
    assert [path for path in gone + kept if path.exists()] == kept


def test_the_least_recently_used_go_when_the_cache_is_over_its_cap(cache, monkeypatch):
    monkeypatch.setattr(LIMITS, "cache_megabytes", 1)
    files = [put(cache / "features" / "m" / str(age), age, 400_000) for age in (1, 2, 3, 4)]
    assert upkeep.trim_cache() == 800_000
    assert [path.exists() for path in files] == [True, True, False, False]


def test_tidying_goes_on_after_a_failure(cache, monkeypatch):
    failures = [KeyboardInterrupt, OSError]

    def fail():
        raise failures.pop()

    monkeypatch.setattr(upkeep, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(upkeep, "trim_cache", fail)
    with pytest.raises(KeyboardInterrupt):
        upkeep.keep_tidy()


def test_nothing_of_the_users_own_in_the_chosen_folder_is_deleted(cache, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(LIMITS, "cache_megabytes", 1)
    folders = ("thesis", "results/" + "0" * 32, "features/m", "visitors/v", "uploads/u", "answers", "space-demo/docs")
    own = [put(tmp_path / "cache" / folder / "mine", 500, 600_000) for folder in folders]
    ours = put(cache / "answers/one", 1, 200_000)
    main(["trim"])
    assert capsys.readouterr().out == "Freed 0.2 MB.\n"
    assert all(path.exists() for path in own)
    assert not ours.exists()


def test_uploads_and_drafts_from_before_a_restart_go_at_once(cache, monkeypatch):
    names = ("uploads/{}/a.zip", "pools/.partial-{}/draft", "features/m/.partial-{}/draft", "results/.partial-{}/draft")
    old = [put(cache / name.format("old"), 121) for name in names]
    recent = [put(cache / name.format("new"), 1) for name in names]
    os.utime(recent[1].parent, (0, 0))  # a download that began long ago, and goes on

    def stop(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(upkeep, "time", type("Clock", (), {"time": time.time, "sleep": stop}))
    with pytest.raises(KeyboardInterrupt):
        upkeep.keep_tidy()
    assert not any(path.parent.exists() for path in old)
    assert all(path.exists() for path in recent)


DAMAGES = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[:-4],
    "zeroed at its end": lambda content: content[:-16] + bytes(16),
    "zeroed": lambda content: bytes(len(content)),
}


@pytest.fixture(params=DAMAGES)
def damage(request):
    return lambda file: file.write_bytes(DAMAGES[request.param](file.read_bytes()))


def test_a_damaged_tensor_is_computed_again(damage, tmp_path):
    stored, computed = TensorCache(tmp_path, "features"), []

    def rows():
        return finish(stored.fill("", ["a", "b"], 2, lambda at: computed.append(at) or torch.ones(len(at), 9)))

    rows()
    damage(stored.folder / "b")
    assert rows().all()
    assert rows().all()
    assert computed == [[0, 1], [1]]


@pytest.mark.parametrize("file", ["run.json", "adapter_model.safetensors", ".checksums"])
def test_a_damaged_result_counts_as_missing_and_is_replaced(file, damage, erasure, tmp_path):
    remember(folder := tmp_path / "result", erasure)
    remember(folder, erasure)  # as when two visitors finish together
    damage(folder / file)
    assert recall(folder) is None
    remember(folder, erasure)
    assert recall(folder).edit.layers.keys() == erasure.edit.layers.keys()
    assert list(tmp_path.iterdir()) == [folder]


def test_a_damaged_pool_is_made_again(damage, cache, tmp_path):
    archive = make_zip(tmp_path / "a.zip", {"pear/a.png": png(1), "lime/b.png": png(2)})
    pictures = finish(open_pool(archive)).pictures
    damage(pictures[0].path)
    assert finish(open_pool(archive)).pictures == pictures
    pictures[1].path.unlink()
    assert finish(open_pool(archive)).pictures == pictures


@pytest.mark.parametrize("pictures", [example_photos, lambda: [sign for sign, _ in reading_exams()]])
def test_damaged_examples_and_signs_are_drawn_again(pictures, cache):
    before = pictures()
    before[0].path.write_bytes(b"")
    assert pictures() == before
