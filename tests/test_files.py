"""Pictures, zips and folders as people really save them."""

import builtins
import errno
import io
import os
import stat
import struct
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageOps
from safetensors.torch import save_file

from space_demo import Erasure, Settings, SpaceError
from space_demo.pictures import Picture
from space_demo.pool.folders import read_folder
from space_demo.pool.sources import check_pool_zip, open_pool
from space_demo.progress import finish
from space_demo.storage import new_folder, whole
from tests.helpers import blotches, distance, loopback, make_pool, make_zip, png, send

CLEAN = blotches(0, 96).crop((0, 0, 96, 64))
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs links, modes or names of any bytes")


def lay_out(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"")
    return folder


def labels_in(source):
    return [picture.label for picture in finish(open_pool(source)).pictures]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp866", ["груша", "лимон", "манго"]),
        ("cp437", ["piña"]),
        ("cp850", ["früchte", "äpfel"]),
        ("cp932", ["犬", "猫"]),
        ("cp932", ["表", "ソファ"]),  # each has a byte that is a backslash on its own
        ("gbk", ["苹果", "香蕉"]),
        ("cp950", ["貓", "狗"]),
        ("cp949", ["고양이", "사과"]),
        ("utf-8", ["piña"]),
        ("utf-8", ["манго", "芒果", "🥭x"]),
    ],
)
def test_zips_that_do_not_say_how_names_are_written(encoding, labels, tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile.ZipInfo, "_encodeFilenameFlags", lambda info: (info.filename.encode(encoding), 0))
    names = [f"{label}/{number}.jpg" for label in [*labels, "zebra"] for number in (1, 2)]
    archive = make_zip(tmp_path / "a.zip", {name: png(seed) for seed, name in enumerate(names)})
    assert sorted(labels_in(archive)) == sorted([*labels, "zebra"] * 2)
    notes = finish(open_pool(archive)).notes
    assert any(f"“{labels[0]}/1.jpg”. If that is garbled" in note for note in notes) == (encoding != "utf-8")


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_no_entry_replaces_another_and_windows_could_write_each(tmp_path):
    names = [
        "a.png",
        "a.png",
        "A.PNG",
        "a (2).png",
        "b?.png",
        "b*.png",
        'c"<>|:.png',
        "NUL.png",
        "d.png",
        "d.png/e.png",
    ]
    names += ["é" * 200 + "1.png", "é" * 200 + "2.png", "dot./f.png"]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for seed, name in enumerate(names):
            archive.writestr(f"pear/{name}", png(seed))
    pictures = finish(open_pool(tmp_path / "a.zip")).pictures
    assert len({picture.digest for picture in pictures}) == len(names)
    assert len({str(picture.path).lower() for picture in pictures}) == len(names)
    parts = {part for picture in pictures for part in picture.path.parts[-2:]}
    assert not [part for part in parts if set(part) & set('?*"<>|:') or part == "NUL.png" or part.endswith(".")]


def test_a_zip_is_checked_without_unpacking_it(tmp_path):
    check_pool_zip(make_zip(tmp_path / "good.zip", {"broken.png": b"x", "a.png": png()}))
    (tmp_path / "cut.zip").write_bytes((tmp_path / "good.zip").read_bytes()[:-30])
    for archive, message in [
        (tmp_path / "cut.zip", "damaged"),
        (make_zip(tmp_path / "text.zip", {"a.txt": "x", "__MACOSX/a.png": png()}), "holds no pictures[.]"),
        (make_zip(tmp_path / "fake.zip", {"a.png": "x"}), "no pictures that can be read"),
        (make_zip(tmp_path / "out.zip", {"../a.png": png()}), "leads outside"),
    ]:
        with pytest.raises(SpaceError, match=message):
            check_pool_zip(archive)


def test_a_full_disk_is_not_called_a_damaged_zip(tmp_path, monkeypatch):
    archive, real_open = make_zip(tmp_path / "a.zip", {"a.png": png()}), open

    def full(file, mode="r", *args, **options):
        if mode == "wb":
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_open(file, mode, *args, **options)

    monkeypatch.setattr(builtins, "open", full)
    with pytest.raises(SpaceError, match="disk is full"):
        finish(open_pool(archive, tmp_path))


@linux_only
@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o077, 0o600)])
def test_saved_tensors_get_the_mode_of_any_other_file(umask, mode, tmp_path):
    before = os.umask(umask)
    try:
        with new_folder(tmp_path / "run") as draft:
            save_file({"a": torch.ones(1)}, draft / "a.safetensors")
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "run/a.safetensors").stat().st_mode) == mode


@pytest.mark.parametrize("size", [(5000, 1), (3000, 3), (1, 5000), (3, 3), (1, 1)])
def test_slivers_reach_both_models(size, space, tmp_path):
    Image.new("RGB", size, "red").save(tmp_path / "sliver.png")
    [picture] = space.index(tmp_path).pictures
    square = space.vlm.features([Image.new("RGB", (48, 48), "red")])
    torch.testing.assert_close(space.vlm.features([picture.load()]), square)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_every_orientation_is_turned_as_pillow_would(orientation, name, tmp_path):
    exif = Image.Exif()
    exif[274] = orientation
    CLEAN.save(tmp_path / name, exif=exif)
    with Image.open(tmp_path / name) as stored:
        assert distance(Picture.at(tmp_path / name).load(), ImageOps.exif_transpose(stored)) == 0


def test_a_malformed_tag_does_not_stop_a_photo_being_turned(tmp_path):
    orientation, resolution = struct.pack("<HHIHH", 274, 3, 1, 6, 0), struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution + bytes(4)
    CLEAN.rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert distance(Picture.at(tmp_path / "a.jpg").load(), CLEAN) < 3


@pytest.mark.parametrize(
    ("kind", "white"),
    [("f4", 1), ("f4", 255), ("f4", 3000), ("i4", 255), ("i4", 2**31 - 1), ("u4", 2**32 - 1), ("u2", 4095)],
)
def test_deep_tiffs_look_like_the_eight_bit_picture(kind, white, tmp_path):
    grey = ImageOps.autocontrast(CLEAN.convert("L"))
    tifffile.imwrite(tmp_path / "a.tif", (np.asarray(grey, float) / 255 * white).astype(kind))
    assert distance(Picture.at(tmp_path / "a.tif").load(), grey.convert("RGB")) < 1


@linux_only
def test_a_huge_sixteen_bit_picture_takes_little_more_memory_than_its_own_pixels(tmp_path):
    ramp = np.linspace(0, 2**16 - 1, 6000).astype(np.uint16)
    Image.fromarray(np.repeat(ramp[:, None], 6000, axis=1)).save(tmp_path / "deep.png", compress_level=1)
    script = """
import resource, sys, psutil
from space_demo.pictures import Picture
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 6000 * 6000 * 4,) * 2)
image = Picture.at(sys.argv[1]).load()
print(*(image.getpixel((500, row))[0] for row in (0, 256, 1023)))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "deep.png"]).split() == b"0 64 255".split()


def test_strips_leave_no_seams(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (1501, 2003, 3), dtype=np.uint8))
    noise.save(tmp_path / "noise.bmp")
    assert distance(Picture.at(tmp_path / "noise.bmp").load(200), noise.resize((200, 150), reducing_gap=2)) == 0


@pytest.mark.parametrize("exists", [False, True])
def test_of_two_results_for_one_folder_neither_is_lost(exists, tmp_path):
    if exists:
        (tmp_path / "out").mkdir()
    with pytest.raises(SpaceError, match=r"this result is in “.*out-2”"), new_folder(tmp_path / "out") as slower:
        (slower / "slower").touch()
        with new_folder(tmp_path / "out") as faster:
            (faster / "faster").touch()
    assert {path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")} == {"out/faster", "out-2/slower"}


def test_a_file_never_replaces_a_folder(tmp_path):
    lay_out(tmp_path, ["report/mine.txt"])
    with pytest.raises(OSError), whole(tmp_path / "report") as draft:
        draft.touch()
    assert (tmp_path / "report/mine.txt").exists()


def test_rarer_suffixes_are_read(tmp_path):
    CLEAN.save(tmp_path / "a.jpe", quality=95)
    CLEAN.save(tmp_path / "b.HIF", "HEIF", quality=95)
    CLEAN.save(tmp_path / "c.mpo", save_all=True, append_images=[blotches(1)], quality=95)
    assert [distance(picture.load(), CLEAN) < 3 for picture in read_folder(tmp_path).pictures] == [True] * 3


@linux_only
def test_links_are_followed_but_never_in_a_circle(tmp_path):
    pool = lay_out(tmp_path, ["pool/pear/a.png", "pool/lime/a.png", "away/a.png", "private/a.png"]) / "pool"
    links = {"pear/again": ".", "pear/up": "../..", "pear/lime": "../lime", "lime/pear": "../pear", "self": "self"}
    for link, target in (links | {"plum": "../away", "plum/back": "../pool"}).items():
        (pool / link).symlink_to(target)
    assert labels_in(pool) == ["lime", "pear", "plum"]


@linux_only
def test_latin_1_names_become_text_that_can_be_saved(tmp_path):
    latin = os.fsdecode("piña".encode("latin-1"))
    pool = read_folder(lay_out(tmp_path / latin, [f"{latin}/{latin}.png", "zebra/a.png"]))
    picture = pool.pictures[0]
    assert (pool.name, pool.subject, picture.label, picture.name) == ("pi�a", "pi�a", "pi�a", "pi�a.png")


@linux_only
def test_an_erasure_from_latin_1_names_is_saved(space, tmp_path):
    latin = os.fsdecode("piña".encode("latin-1"))
    pool = make_pool(tmp_path / latin, [latin, "pear"], 1)
    (pool / latin / "0.png").rename(pool / latin / f"{latin}.png")
    space.erase("mango", pool, settings=Settings("ban")).save(tmp_path / "run")
    assert "pi�a.png" in {source.file for source in Erasure.load(tmp_path / "run").record.pictures}


@pytest.mark.parametrize(
    "layout",
    [
        {"50_Cent": "50 cent", "7-Eleven": "7 eleven"},
        {"2_wheeler": "2 wheeler", "3_wheeler": "3 wheeler"},
        {
            "01 - mango": "mango",
            "12. pear": "pear",
            "3) lime": "lime",
            "plum": "plum",
            "2.5 inch disk": "2.5 inch disk",
        },
        {"1_mango": "mango", "2_pear": "pear", "10_lime": "lime"},
        {"001.ak47": "ak47", "101.kayak": "kayak"},
        {"pear/ripe": "pear", "pear/very ripe 2": "pear", "dog/pug": "pug", "fruit/orange": "orange"},
        {"red": "red", "green": "green"},
        {"train2017": None, "val_2017": None, "New folder (2)": None, "2024-05-01": None, "7": None},
        {"DCIM/100APPLE": None, "DCIM/101_PANA": None, "mango/100CANON": "mango", "Training set/pear": "pear"},
        {"bus": "bus", "car": "car", "train": "train"},
    ],
)
def test_what_folder_names_say(layout, tmp_path):
    pictures = read_folder(lay_out(tmp_path, [f"{folder}/a.jpg" for folder in layout])).pictures
    found = {picture.path.parent.relative_to(tmp_path).as_posix(): picture for picture in pictures}
    assert {folder: picture.label and picture.label.lower() for folder, picture in found.items()} == layout
    assert all(picture.folders[-1] == picture.label for picture in pictures if picture.label)


@pytest.mark.parametrize(
    "table",
    [
        "file_name,label\na.jpg,mango\nb.jpg,Passion_Fruit\n",
        "\ufeffLabel;File Name\r\nMango ; ./A.JPG\r\n;\r\npassion fruit;b.jpg\r\nN/A;c.jpg",
        'My photos\n\nid\tfilename\tclass\n1\ta\t"mango"\n2\tb\tpassion-fruit\n3\tc\n',
    ],
)
def test_a_flat_folder_or_zip_takes_labels_from_its_table(table, tmp_path):
    files = {"a.jpg": png(1), "b.jpg": png(2), "c.jpg": png(3), "metadata.csv": table}
    assert labels_in(make_zip(tmp_path / "a.zip", files)) == ["mango", "passion fruit", None]


def test_what_is_wrong_with_a_table_is_said(tmp_path):
    def read(table):
        (lay_out(tmp_path, ["a.jpg"]) / "metadata.csv").write_bytes(table)
        return read_folder(tmp_path)

    assert "no columns named" in read(b"file_name,text\na.jpg,A mango on a plate").notes[0]
    assert "no picture here: 1, such as “z.jpg”" in read(b"file_name,label\nz.jpg,mango").notes[0]
    with pytest.raises(SpaceError, match=r"Line 3 .* second label"):
        read(b"file_name,label\na.jpg,mango\na.jpg,pear")
    with pytest.raises(SpaceError, match="CSV UTF-8"):
        read("file_name,label\na.jpg,piña".encode("cp1252"))


@pytest.mark.parametrize(("names", "labels"), [("pear\nlime\n", ["pear", "lime"]), ("", ["class 0", "class 1"])])
def test_a_webdataset_keeps_its_classes(names, labels, tmp_path):
    with tarfile.open(tmp_path / "train-0.tar", "w") as shard:
        for name, content in {"a.png": png(0), "a.cls": b"0", "b.png": png(1), "b.cls": b"1"}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            shard.addfile(member, io.BytesIO(content))
    if names:
        (tmp_path / "classnames.txt").write_text(names)
    assert labels_in(f"hf:{tmp_path}") == labels


def test_a_data_set_that_breaks_off_gives_a_message(monkeypatch):
    import datasets
    from huggingface_hub import get_session

    with loopback(lambda handler: send(handler, b"half", length=8)) as url:
        monkeypatch.setattr(datasets, "load_dataset", lambda *_, **__: get_session().get(url))
        with pytest.raises(SpaceError, match="“some/set” could not be fetched"):
            labels_in("hf:some/set")


def test_a_missing_split_names_the_others(tmp_path):
    make_pool(tmp_path / "train", ["pear", "lime"], 1)
    with pytest.raises(SpaceError, match=r"no split “test”\. It has train"):
        labels_in(f"hf:{tmp_path}:test")
