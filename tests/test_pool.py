import contextlib
import shutil
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from space_demo import SpaceError
from space_demo.pictures import Picture
from space_demo.pool import starter
from space_demo.pool.archives import unpack
from space_demo.pool.cache import TensorCache
from space_demo.pool.folders import read_folder
from space_demo.pool.packs import PACKS
from space_demo.pool.sources import open_pool
from space_demo.pool.starter import example_photos, starter_pool
from space_demo.progress import finish
from space_demo.storage import cache_root
from tests.helpers import blotches, distance, loopback, make_pool, make_zip, png, send, zip_folder

CLEAN = blotches(0, 96).crop((0, 0, 96, 64))


def turned():
    exif = Image.Exif()
    exif[274] = 6
    return CLEAN.rotate(90, expand=True), {"exif": exif, "quality": 95}


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("a.JPG", *turned()),
        ("a.heic", CLEAN, {"quality": 95}),
        ("a.webp", CLEAN, {"lossless": True}),
        ("a.avif", CLEAN, {"quality": 95}),
        ("cmyk.jpg", CLEAN.convert("CMYK"), {"quality": 95}),
        ("opaque.png", CLEAN.convert("RGBA"), {}),
    ],
)
def test_saved_forms_give_the_clean_picture(name, image, options, tmp_path):
    image.save(tmp_path / name, **options)
    assert distance(Picture.at(tmp_path / name).load(), CLEAN) < 3


def test_grey_sixteen_bit_transparent_and_huge(tmp_path):
    grey = CLEAN.convert("L")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    grey.save(tmp_path / "grey.png")
    Image.new("RGBA", (8, 8), (255, 0, 0, 0)).save(tmp_path / "clear.png")
    CLEAN.resize((8400, 5600)).save(tmp_path / "phone.jpg")
    for name in ("deep.png", "grey.png"):
        assert distance(Picture.at(tmp_path / name).load(), grey.convert("RGB")) == 0
    assert Picture.at(tmp_path / "clear.png").load().getpixel((0, 0)) == (255, 255, 255)
    assert distance(Picture.at(tmp_path / "phone.jpg").load(96), CLEAN) < 3


@pytest.mark.parametrize(
    ("path", "label"),
    [
        ("Images/n02112018-Pomeranian/a.jpg", "Pomeranian"),
        ("fru92_images/Passion_Fruit/a.jpg", "passion fruit"),
        ("Impressionism/claude-monet_water-lilies-1906.jpg", "Claude Monet"),
        ("val/n03761084/a.JPEG", "microwave"),
        ("SUN397/t/theater/indoor_procenium/a.jpg", "theater"),
        ("lfw/George_W_Bush/George_W_Bush_0001.jpg", "George W. Bush"),
        ("train/7 up/a.jpg", "7 up"),
        ("train/a.jpg", None),
    ],
)
def test_labels_in_the_usual_layouts(path, label, tmp_path):
    for name in (path, "other/b.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(b"")
    assert {picture.label for picture in read_folder(tmp_path).pictures} == {label, "other"}


def test_a_zip_from_a_mac_gives_the_same_pool_as_its_folder(pool, tmp_path):
    archive = zip_folder(pool, tmp_path / "Fruit.ZIP", "My Fruit/")
    with zipfile.ZipFile(archive, "a") as more:
        more.writestr("__MACOSX/My Fruit/mango/._0.png", b"junk")
        more.writestr("My Fruit/.DS_Store", b"junk")
    zipped, plain = (finish(open_pool(source, tmp_path)).pictures for source in (archive, pool))
    assert [(p.digest, p.folders) for p in zipped] == [(p.digest, p.folders) for p in plain]


def test_unreadable_files_are_named_and_skipped(space, tmp_path):
    pool = make_pool(tmp_path / "pool", ["pear", "lime"], 2)
    (pool / "pear/broken.jpg").write_bytes(png()[:60])
    assert "Skipped: “broken.jpg” is not a picture that can be read." in space.anchors("mango", pool).notes
    for picture in pool.rglob("*.png"):
        picture.unlink()
    with pytest.raises(SpaceError, match="None of the pictures"):
        space.index(pool)
    (pool / "pear/broken.jpg").unlink()
    with pytest.raises(SpaceError, match="holds no pictures"):
        space.index(pool)


def test_the_cache_goes_by_content(space, pool, tmp_path, monkeypatch):
    expected = space.index(pool).embeddings
    shutil.copytree(pool, tmp_path / "copy")
    monkeypatch.setattr(space.retriever, "embed_images", None)
    assert space.index(tmp_path / "copy").embeddings.equal(expected)


def test_the_starter_pool_is_large_credited_and_holds_no_example():
    pool = starter_pool()
    assert len({picture.digest for picture in pool.pictures}) > 300
    assert "OpenMoji" in pool.credits
    assert not {picture.digest for picture in pool.pictures} & {photo.digest for photo in example_photos()}


@given(
    st.lists(st.lists(st.sampled_from(["..", ".", "", "a", "b.png", "C:", "é"]), min_size=1, max_size=4), max_size=4),
    st.sampled_from("/\\"),
)
def test_a_zip_writes_nothing_outside_its_folder(tmp_path_factory, names, slash):
    root = tmp_path_factory.mktemp("zip")
    archive, inside = (
        make_zip(root / "a.zip", {slash.join([*parts, "x.png"]): b"x" for parts in names}),
        root / "1/2/3/4/in",
    )
    with contextlib.suppress(SpaceError):
        finish(unpack(archive, inside, lambda path: path))
        assert not any(".." in parts for parts in names)
    assert all(file.is_relative_to(inside) for file in root.rglob("x.png"))


@given(st.integers(0, 400), st.binary(min_size=1, max_size=4))
def test_a_damaged_zip_unpacks_rightly_or_gives_a_message(tmp_path_factory, place, noise):
    root = tmp_path_factory.mktemp("zip")
    content = make_zip(root / "a.zip", {"a/b.png": b"data" * 30, "c.png": b"data" * 30}).read_bytes()
    place %= len(content)
    (root / "a.zip").write_bytes(content[:place] + noise + content[place + len(noise) :])
    with contextlib.suppress(SpaceError):
        finish(unpack(root / "a.zip", root / "out", lambda path: path))
        assert all(file.read_bytes() == b"data" * 30 for file in (root / "out").rglob("*.png"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_bombs_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    Image.new("1", (12_000, 12_000)).save(tmp_path / "wide.png")
    Image.new("1", (14_000, 14_000)).save(tmp_path / "wider.png")  # past Pillow's own limit too
    make_zip(tmp_path / "many.zip", {f"{n}.png": b"" for n in range(20_001)})
    with zipfile.ZipFile(tmp_path / "big.zip", "w") as archive:
        archive.writestr("a.png", b"x")
        archive.filelist[0].file_size = 3 * 10**9
    script = """
import pathlib, resource, psutil
from space_demo.errors import SpaceError
from space_demo.pool import starter
from space_demo.pool.archives import unpack
from space_demo.pictures import Picture
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**8,) * 2)
for path in sorted(pathlib.Path(%r).iterdir()):
    try:
        list(unpack(path, path.with_suffix(""), lambda p: p)) if path.suffix == ".zip" else Picture.at(path).load()
    except SpaceError as error:
        print(error)
"""
    said = subprocess.check_output([sys.executable, "-c", script % str(tmp_path)], text=True, timeout=30).splitlines()
    limits = ["2,000 unpacked megabytes", "20,000 zip files", "120 megapixels", "120 megapixels"]
    assert all(limit in line for limit, line in zip(limits, said, strict=True))


def test_a_kill_during_a_write_leaves_nothing_that_is_trusted(tmp_path):
    script = f"""
import os, pathlib, torch
from space_demo.pool.cache import TensorCache
def dying(path, data):
    with open(path, "wb") as file:
        file.write(data[:-4])
    os._exit(9)  # with no cleaning up
pathlib.Path.write_bytes = dying
TensorCache(pathlib.Path({str(tmp_path)!r}), "kind").put("key", {{"row": torch.ones(9)}})
"""
    assert subprocess.call([sys.executable, "-c", script]) == 9
    shelf = TensorCache(tmp_path, "kind")
    assert not (shelf.folder / "key").exists()
    (shelf.folder / "key").write_bytes(b"cut short by a power failure")
    assert shelf.get("key") is None


def test_packs_download_whole_or_not_at_all(tmp_path, monkeypatch):
    groceries = {
        "repo/dataset/train/Fruit/Passion-Fruit/Passion-Fruit_001.jpg": png(1),
        "repo/dataset/train/Fruit/Apple/Pink-Lady/Pink-Lady_001.jpg": png(2),
        "repo/dataset/test/Fruit/Mango/Mango_001.jpg": png(3),
        "repo/dataset/test/Vegetables/Leek/Leek_001.jpg": png(4),
        "repo/dataset/iconic-images-and-descriptions/Fruit/Mango/Mango_Iconic.jpg": png(5),
    }
    everyday = {
        "repo/dataset/images/0a.png": png(6),
        "repo/dataset/images.csv": "ImageId,Author",
        "repo/fig.png": png(),
    }
    bodies = {
        f"/{PACKS[name]['path']}": make_zip(tmp_path / name, files).read_bytes()
        for name, files in (("groceries", groceries), ("everyday", everyday))
    }
    broken = [True]

    def respond(handler):
        body = bodies[handler.path]
        send(handler, body[: len(body) // 2] if broken else body, length=len(body))

    with loopback(respond) as url:
        monkeypatch.setenv("SPACE_PACK_MIRROR", url)
        monkeypatch.setenv("SPACE_CACHE", str(tmp_path / "cache"))
        with pytest.raises(SpaceError, match="nothing was kept"):
            finish(open_pool("groceries"))
        assert not list((cache_root() / "pools").iterdir())
        broken.clear()
        stages = []
        train, flat = finish(open_pool("groceries"), stages.append), finish(open_pool("everyday"))
    assert any("Downloading" in step.stage for step in stages)
    assert [picture.label for picture in train.pictures] == ["apple", "passion fruit"]
    assert [picture.label for picture in finish(open_pool("groceries:test")).pictures] == ["leek", "mango"]
    assert "Klasson" in train.credits
    assert [picture.label for picture in flat.pictures] == [None]
    assert (flat.pictures[0].path.parent / "images.csv").exists()


@pytest.mark.parametrize("form", ["folders", "parquet"])
def test_a_data_set_in_the_hubs_formats(form, tmp_path):
    import datasets

    folder = tmp_path / "set"
    if form == "folders":
        make_pool(folder / "train", ["pear", "Passion_Fruit"], 1)
    else:
        columns = datasets.Features(
            {"img": datasets.Image(), "kind": datasets.ClassLabel(names=["pear", "Passion_Fruit"])}
        )
        rows = {"img": [{"bytes": png(n), "path": None} for n in range(2)], "kind": [0, 1]}
        datasets.Dataset.from_dict(rows, columns).to_parquet(Path(folder, "data/train-00000-of-00001.parquet"))
    pictures = finish(open_pool(f"hf:{folder}")).pictures
    assert {(picture.label, picture.load().size) for picture in pictures} == {
        ("pear", (48, 48)),
        ("passion fruit", (48, 48)),
    }


def test_the_photos_are_those_that_the_shipped_embeddings_were_made_from():
    crops = b"".join(image.tobytes() for _, image in starter._crops())
    cat, _, motorcycle = (photo.load().tobytes() for photo in example_photos())
    assert [zlib.crc32(pixels) for pixels in (crops, cat, motorcycle)] == [2896851764, 260218201, 2715909216]
