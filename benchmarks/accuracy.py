"""Single models' scores on unseen domains, with `auto` at `--effort fast`.

Each row is a study, kept in --out, so a stopped benchmark goes on where it was.
"""

import shlex
from pathlib import Path

from common import FARSHORE, hardware, measure, parser

_FROZEN = "--methods erm,mad,auto"
_LEARNERS = "--protocol single-source --methods linear,trees"
_ABLATIONS = "dsbf debias=false,dsbf calibrate=false,dsbf attention=false"
_RIVALS = f"erm,auto,dsbf,{_ABLATIONS},mad+dsbf,mean-teacher,fixmatch,dan,mcd,mdd,ocda,btda,dann,coral"
_FOUR = "--task photo:sketch --task sketch:art_painting --task art_painting:cartoon --task cartoon:photo"
_GUARDED = "erm,dsbf,dsbf labeled_weight=0,auto"
_HEADS = ",".join(f"mad heads={heads}" for heads in (1, 3, 5, 9))
_STAGES = ",".join(f"mad stage1={share}" for share in (0, 0.02, 0.1, 0.2))
STUDIES = {
    "pacs-single-source": f"pacs --protocol single-source {_FROZEN}",
    "pacs-single-labeled": "pacs --protocol single-labeled --methods ridge,auto",
    "pacs-leave-one-out": "pacs --protocol leave-one-out --methods auto",
    "text": f"amazon-reviews.csv --protocol single-source {_FROZEN}",
    "text-single-labeled": "amazon-reviews.csv --protocol single-labeled --methods ridge,auto",
    "sparse": "amazon-features --protocol single-source --methods erm,mad",
    "table": "heart.csv --protocol single-source --labeled cleveland --metric balanced-accuracy --methods erm,mad",
    "bike": f"bike.csv --label-column rentals --target-type number --metric mae {_LEARNERS}",
    "tablets": f"tablets.parquet --label-column content --metric mae {_LEARNERS}",
    "birds": f"birds.csv --target-type multilabel {_LEARNERS}",
    "lidar": "lidar --task dense:sparse --set points.keep_scale=true --methods erm,mad",
    "shapes": "shapes --task psb:shrec --set points.align=true --methods erm,mad",
    "camvid": "camvid --protocol single-source --labeled day_a --methods erm,mad --epochs 2",
    "pacs-unlabeled": f"pacs --protocol single-labeled {_FOUR} --methods '{_RIVALS}'",
    "resnet-mad": "pacs --recipe mad-pacs-reduced",
    "resnet-dsbf": "pacs --recipe dsbf-pacs-reduced --methods erm,dsbf,adabn",
    "resnet-frozen": f"pacs --protocol single-labeled {_FOUR} --backbone resnet18.a1_in1k --methods '{_GUARDED}'",
    "amazon-paper": f"amazon-features --recipe mad-amazon --methods 'erm,mad,{_HEADS},{_STAGES}'",
}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES))
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--out", type=Path, default=Path("runs/accuracy"))
    arguments = options.parse_args()
    print(hardware())
    for name in arguments.only:
        data, *words = shlex.split(STUDIES[name])
        words += [
            "--effort",
            "fast",
            "--seeds",
            arguments.seeds,
            "--set",
            "report=false",
            "--out",
            arguments.out / name,
        ]
        print(f"\n{name}\n{measure(*FARSHORE, 'compare', arguments.data / data, *words).output}", flush=True)
