"""What many visitors share: limits, lines, downloads and the cache."""

import os
import threading
import time
from contextlib import nullcontext

import pytest

from space_demo import SpaceError
from space_demo.hosting import queues, upkeep
from space_demo.hosting.queues import FairQueue
from space_demo.limits import LIMITS, read_limits
from space_demo.pool.packs import fetch_pack, pack_folder
from space_demo.progress import Progress, finish
from tests.helpers import loopback, make_zip


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPACE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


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


def working():
    yield Progress("Working")


def test_one_visitor_cannot_fill_the_line(monkeypatch):
    monkeypatch.setattr(LIMITS, "queue_length", 3)
    line = FairQueue(at_once=1)
    greedy = [line.take_turn("greedy", working()) for _ in range(5)]
    assert [next(job).stage for job in greedy[:4]] == ["Working", *(f"Waiting: number {n} in line" for n in (1, 2, 3))]
    with pytest.raises(SpaceError, match="line is full"):
        next(greedy[4])

    newcomer = line.take_turn("newcomer", working())
    assert next(newcomer).stage == "Waiting: number 2 in line"
    with pytest.raises(SpaceError, match="line is full"):
        next(greedy[3])
    finish(greedy[0])
    greedy[1].close()
    assert next(newcomer).stage == "Working"


@pytest.mark.parametrize(("steps", "behind", "taken"), [(20, "other", 20), (1000, "other", 4), (50, "owner", 50)])
def test_a_job_that_would_keep_others_waiting_too_long_ends_early(steps, behind, taken, monkeypatch):
    clock = []
    monkeypatch.setattr(queues, "time", type("Clock", (), {"monotonic": lambda: 10 * len(clock)}))

    def job():
        for done in range(1, steps + 1):
            clock.append(done)
            yield Progress("Training", done, steps, seconds_left=10 * (steps - done))

    line = FairQueue(at_once=1)
    first, second = line.take_turn("owner", job()), line.take_turn(behind, working())
    next(first)
    next(second)
    with pytest.raises(SpaceError, match="300 seconds") if taken < steps else nullcontext():
        finish(first)
    assert len(clock) == taken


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
    kept = [put(cache / name, 121) for name in ("features/m/a", "pools/p/a.jpg", "answers/.partial-x/draft")]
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
