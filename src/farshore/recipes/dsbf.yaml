# Yuan et al. (2021), Domain-Specific Bias Filtering for Single Labeled Domain Generalization.
# Where the paper and its code differ, these follow the code.

_dsbf:
  extends: _resnet18
  method: dsbf
  lr: 0.01
  backbone_lr_scale: 0.1
  schedule: constant
  epochs: 30
  dsbf.epochs: 20
  dsbf.lambda: 1
  dsbf.gamma: 1
  dsbf.labeled_weight: 0
  dsbf.share: 1
  reduced: {dsbf.epochs: 2, dsbf.lr_scale: 0.3}

_dsbf-pacs:
  extends: _dsbf
  image_size: 222
  image.crop_area: 0.8
  image.jitter: 0.4
  image.hue: 0.4
  image.greyscale: 0.1

_dsbf-office:
  extends: _dsbf
  image.crop_area: 0.766  # 224 of 256 pixels a side.

_dsbf-office-home:
  extends: _dsbf-office
  epochs: 45
  dsbf.epochs: 30

_single-labeled:
  study:
    protocol: single-labeled
    methods: [erm, mean-teacher, fixmatch, dan, mcd, mdd, ocda, btda, gud, jigen, rsc, m-ada, dsbf]
  reduced:
    study: {methods: [erm, dsbf]}

_all-labeled:
  study: {protocol: leave-one-out, methods: [erm, mmd-aae, rsc, jigen, dson, dsbf]}
  reduced:
    study: {methods: [erm, dsbf]}

_dsbf-ablation:
  study: &ablation
    methods:
      - erm
      - dsbf debias=false calibrate=false
      - dsbf debias=false
      - dsbf calibrate=false
      - dsbf attention=false
      - dsbf
  reduced: {study: *ablation}

# AdamW all but cancels the weight of a loss that has an update to itself, so these twins keep SGD.
_dsbf-sensitivity:
  extends: dsbf-pacs
  study: {methods: [erm, dsbf]}
  reduced: {optimizer: sgd, lr: 0.01, backbone_lr_scale: 0.1, weight_decay: 0.0005, dsbf.lr_scale: 1}

_dsbf-figure:
  extends: dsbf-pacs
  keep: previews
  published: null
  study: &figure {methods: [erm, dsbf], seeds: 1, tasks: ["photo:sketch"]}
  reduced: {study: *figure}

dsbf-pacs:
  description: DSBF against its baselines on PACS, with one labeled domain.
  extends: [_dsbf-pacs, _single-labeled]
  reduced:
    study: {tasks: ["photo:sketch", "sketch:art", "art:cartoon", "cartoon:photo"]}
  published:
    source: Yuan et al. (2021), PACS; their code picks the checkpoint on the test domain
    columns: [cartoon>art, sketch>art, photo>art, art>cartoon, sketch>cartoon, photo>cartoon,
              art>sketch, cartoon>sketch, photo>sketch, art>photo, cartoon>photo, sketch>photo, mean]
    scores:
      erm: [65.25, 25.88, 66.65, 57.89, 53.37, 25.53, 51.34, 65.00, 30.52, 97.01, 87.13, 37.72, 55.27]
      dsbf: [74.99, 68.67, 53.50, 67.78, 55.64, 55.28, 63.44, 67.77, 59.79, 88.94, 90.17, 76.55, 68.54]
      mean-teacher: 29.05
      fixmatch: 26.00
      dan: 60.5
      mcd: 58.5
      mdd: 61.1
      ocda: 19.76
      btda: 50.24
      gud: 57.16
      jigen: 51.71
      rsc: 61.86
      m-ada: 53.22

dsbf-office-home:
  description: DSBF against its baselines on Office-Home, with one labeled domain.
  extends: [_dsbf-office-home, _single-labeled]
  reduced:
    study: {tasks: ["art:clipart", "clipart:product", "product:real", "real:art"]}
  published:
    source: Yuan et al. (2021), Office-Home; their code picks the checkpoint on the test domain
    columns: [clipart>art, product>art, real>art, art>clipart, product>clipart, real>clipart,
              art>product, clipart>product, real>product, art>real, clipart>real, product>real, mean]
    scores:
      erm: [44.39, 42.65, 58.12, 38.83, 33.96, 40.92, 58.14, 56.84, 74.25, 67.84, 59.61, 65.43, 53.42]
      dsbf: [51.45, 50.16, 57.38, 43.28, 38.01, 42.68, 60.90, 61.76, 73.49, 68.73, 65.01, 68.36, 56.77]
      mean-teacher: 11.05
      fixmatch: 10.63
      dan: 53.6
      mcd: 51.5
      mdd: 54.4
      ocda: 15.65
      btda: 49.98
      gud: 49.45
      jigen: 49.15
      rsc: 51.15
      m-ada: 41.45

# In these two, the order of a task's labeled domains counts: DSBF projects the others onto the first.
dsbf-pacs-all-labeled:
  description: DSBF against its baselines on PACS, with all sources labeled.
  extends: [_dsbf-pacs, _all-labeled]
  study:
    tasks:
      - sketch,cartoon,photo:art
      - photo,art,sketch:cartoon
      - sketch,art,cartoon:photo
      - photo,art,cartoon:sketch
  published:
    source: Yuan et al. (2021), PACS; they quote the baselines, and their code picks the checkpoint on the test domain
    columns: [art, cartoon, photo, sketch, mean]
    scores:
      erm: [77.85, 74.86, 95.73, 67.74, 79.05]
      mmd-aae: [75.2, 72.7, 96.0, 64.2, 77.0]
      rsc: [83.43, 80.31, 95.99, 80.85, 85.15]
      jigen: [79.42, 75.25, 96.03, 71.35, 80.51]
      dson: [84.67, 77.65, 95.87, 82.23, 85.11]
      dsbf: [83.74, 79.91, 95.99, 81.67, 85.33]

dsbf-office-home-all-labeled:
  description: DSBF against its baselines on Office-Home, with all sources labeled.
  extends: [_dsbf-office-home, _all-labeled]
  study:
    tasks:
      - clipart,product,real:art
      - product,art,real:clipart
      - clipart,art,real:product
      - clipart,art,product:real
  published:
    source: Yuan et al. (2021), Office-Home; they quote the baselines, and their code picks the checkpoint on the test domain
    columns: [art, clipart, product, real, mean]
    scores:
      erm: [52.15, 45.86, 70.86, 73.15, 60.51]
      mmd-aae: [56.5, 47.3, 72.1, 74.8, 62.7]
      rsc: [58.42, 47.90, 71.63, 74.54, 63.12]
      jigen: [53.04, 47.51, 71.47, 72.79, 61.20]
      dson: [59.37, 44.70, 71.84, 74.68, 62.90]  # As quoted, though the four cells average 62.65.
      dsbf: [59.62, 47.06, 73.62, 75.33, 63.91]

dsbf-office-caltech-home:
  description: "Figure 5: accuracy as unlabeled domains are added, on Office-Caltech-Home."
  extends: [_dsbf-office, _single-labeled]
  classes: shared
  study:
    methods: [erm, dsbf]
    tasks: ["webcam:real:clipart,amazon,art,caltech,product"]
    grid: {unlabeled: [1, 2, 3, 4, 5]}
  published:
    source: Yuan et al. (2021), figure 5
    columns: [webcam>real]
    scores:
      erm: [80.86]
      dsbf unlabeled=1: [93.58]

dsbf-pacs-gradcam:
  description: "Figure 6: Grad-CAM of plain training and of DSBF."
  extends: _dsbf-figure
  figures: [gradcam]

dsbf-pacs-tsne:
  description: "Figure 7: t-SNE of the features after each stage, from Photo to Sketch."
  extends: _dsbf-figure
  figures: [tsne]

dsbf-pacs-curves:
  description: "Figure 8: accuracy on all four domains through both stages."
  extends: _dsbf-figure
  curves: true

dsbf-pacs-ablation:
  description: "Figure 9: DSBF without debiasing, calibration or attention, on PACS."
  extends: [dsbf-pacs, _dsbf-ablation]

dsbf-office-home-ablation:
  description: "Figure 9: DSBF without debiasing, calibration or attention, on Office-Home."
  extends: [dsbf-office-home, _dsbf-ablation]

dsbf-pacs-lambda:
  description: "Figure 10: accuracy against the weight of debiasing, lambda."
  extends: _dsbf-sensitivity
  study: {grid: {dsbf.lambda: [0.1, 0.3, 0.5, 1]}}

dsbf-pacs-gamma:
  description: "Figure 10: accuracy against the weight of calibration, gamma."
  extends: _dsbf-sensitivity
  study: {grid: {dsbf.gamma: [0.1, 0.5, 1, 2]}}
