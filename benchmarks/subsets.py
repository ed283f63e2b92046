"""Makes a folder of the data sets in which the costly ones are thinned, so that two cores can run `auto` on all."""

import random
from pathlib import Path

import pandas as pd
from common import parser

IMAGES_A_DOMAIN = {"digits": 400, "pacs": 140}
ROWS_A_DOMAIN = {"amazon-reviews.csv": 400}


def thin_images(source: Path, target: Path, most: int) -> None:
    for domain in sorted(path for path in source.iterdir() if path.is_dir()):
        for path in random.Random(0).sample(sorted(path for path in domain.rglob("*") if path.is_file()), most):
            link = target / path.relative_to(source)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("out", type=Path)
    arguments.add_argument("--pacs", type=int, default=IMAGES_A_DOMAIN["pacs"], help="images a domain")
    given = arguments.parse_args()
    images = IMAGES_A_DOMAIN | {"pacs": given.pacs}
    given.out.mkdir(parents=True)
    for source in given.data.iterdir():
        target = given.out / source.name
        if source.name in images:
            thin_images(source, target, images[source.name])
        elif source.name in ROWS_A_DOMAIN:
            pd.read_csv(source).groupby("domain").sample(ROWS_A_DOMAIN[source.name], random_state=0).to_csv(
                target, index=False
            )
        else:
            target.symlink_to(source.resolve())


if __name__ == "__main__":
    main()
