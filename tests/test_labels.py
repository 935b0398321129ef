"""Which labels show a concept, and what a table says about labels."""

import pytest

from space_demo import SpaceError
from space_demo.naming.concepts import Concepts
from space_demo.pool.folders import read_folder
from space_demo.scoring.protocol import sort_photos
from tests.helpers import make_pool


@pytest.mark.parametrize(
    ("labels", "answer"),
    [
        *((labels, "yes") for labels in ("dog", "Dogs", "Hund", "beagle", "animal/pug", "dog/rex")),
        *((labels, "maybe") for labels in ("dog bowl", "sleeping beagle", "dog toys/ball")),
        *((labels, "no") for labels in ("wolf", "puppy", "toy poodle", "dog/poodle", "dog/fido", "hot dog", "")),
    ],
)
def test_whether_labels_show_the_concept(labels, answer):
    concepts = Concepts.parse("Hund", "poodle, puppy, animal, Fido, hot dog").understanding({"Hund": "dog"})
    folders = labels.split("/")
    assert concepts.shows("Hund", *folders) == (answer == "yes") == (concepts.concept_shown(*folders) == "Hund")
    assert concepts.may_show("Hund", *folders) == (answer != "no") != concepts.is_clear_of(*folders)


def test_a_row_wins_over_its_folder_when_scoring(tmp_path):
    make_pool(tmp_path, ("mango", "pear", "fruit"), each=1)
    (tmp_path / "metadata.csv").write_text("file_name,label\nmango/0.png,pear\npear/0.png,mango\nfruit/0.png,plum")
    pictures = read_folder(tmp_path).pictures
    targets, neighbours = sort_photos(pictures, Concepts.parse("mango"))
    assert {label: [p.path.parent.name for p in group] for label, group in (targets | neighbours).items()} == {
        "mango": ["pear"],
        "pear": ["mango"],
        "plum": ["fruit"],
    }
    assert pictures[0].folders == ("fruit", "plum")


@pytest.mark.parametrize(
    "rows",
    [
        '0.png,"mango\n1.png,pear\n2.png,plum\n',
        '"0.png,mango\n1.png,pear\n',
        '0.png,"mango\n1.png,"pear"\n2.png,plum',
        '0.png,"mango\n1.png,pear"\n2.png,plum',
        '0.png,mango,"ripe\n1.png,pear,green\n',
    ],
)
def test_an_open_quote_is_named_with_its_line(rows, tmp_path):
    folder = make_pool(tmp_path, ["all"], each=3) / "all"
    (folder / "metadata.csv").write_text(f"file_name,label,note\n{rows}")
    with pytest.raises(SpaceError, match=r"Line 2 .* opens a quote"):
        read_folder(folder)


def test_a_cell_may_hold_quotes_and_several_lines(tmp_path):
    folder = make_pool(tmp_path, ["all"], each=2) / "all"
    (folder / "metadata.csv").write_text('file_name,label,note\n0.png,mango,"a ""ripe""\none"\n1.png,"pear" ,5" long')
    assert [picture.label for picture in read_folder(folder).pictures] == ["mango", "pear"]


def test_a_table_with_no_rows_is_noted(tmp_path):
    (make_pool(tmp_path, ["mango"], each=1) / "metadata.csv").write_text("file_name,label\n")
    assert "no rows" in read_folder(tmp_path).notes[0]
