"""Write the default model's calibration, and the credits of the photos behind it, to assets/.

    python -m scripts.make_calibration

It downloads the Everyday pack, and takes about ten minutes on two CPU cores.
"""

import csv

from safetensors.torch import save

from space_demo import Space
from space_demo.assets import ASSETS
from space_demo.cli.common import progress_bar
from space_demo.erase.calibration.making import calibrate, calibration_pictures, shipped_file
from space_demo.pool.packs import pack_folder
from space_demo.pool.sources import open_pool
from space_demo.progress import finish

CREDITED = ("ImageId", "Author", "OriginalLandingURL", "License")


def main() -> None:
    space = Space(quantize="none")
    with progress_bar() as watch:
        pool = finish(open_pool("everyday"), watch)
        calibration = finish(calibrate(space.vlm, space.retriever, pool), watch)
    shipped_file(space.vlm, space.retriever).write_bytes(save(calibration.to_tensors()))

    used = {picture.path.stem for picture in calibration_pictures(pool)}
    rows = csv.DictReader((pack_folder("everyday") / "images.csv").read_text("utf-8").splitlines())
    with open(ASSETS / "calibration_credits.csv", "w", encoding="utf-8", newline="") as file:
        credits = csv.DictWriter(file, CREDITED, extrasaction="ignore", lineterminator="\n")
        credits.writeheader()
        credits.writerows(row for row in rows if row["ImageId"] in used)


if __name__ == "__main__":
    main()
