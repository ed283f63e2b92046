# Qu et al. (2023), Modality-Agnostic Debiasing for Single Domain Generalization.
# The paper gives the backbone, the heads, the learning rate, the batch size and the stages. The rest is our choice.

_mad:
  method: mad
  epochs: 50
  schedule: cosine
  backbone_lr_scale: 1
  mad.stage1: 0.06
  study: {protocol: single-source}

_mad-images:
  extends: [_resnet18, _mad]
  image.crop_area: 0.8
  image.jitter: 0
  study:
    methods: [erm, mad, augmix, mad+augmix, padain, mad+padain, mixstyle, mad+mixstyle, acvc, mad+acvc, dsu, mad+dsu]
  reduced:
    study: {methods: [erm, mad, dsu, mad+dsu, acvc, mad+acvc]}

_mad-ablation:
  study: &ablation {methods: [erm, mad stage1=0, mad heads=1, mad]}
  reduced: {study: *ablation}

_mad-figure:
  keep: previews
  published: null
  study: &figure {methods: [erm, mad], seeds: 1}
  reduced: {study: *figure}

mad-pacs:
  description: MAD on PACS, alone and on top of augmentation methods.
  extends: _mad-images
  lr: 0.002
  mad.heads: 7
  reduced:
    study: {tasks: ["photo:art,cartoon,sketch", "cartoon:art,photo,sketch"]}
  published:
    source: Qu et al. (2023), PACS
    columns: [photo, art, cartoon, sketch, mean]
    scores:
      erm: [33.65, 65.38, 64.20, 34.15, 49.34]
      mad: [32.32, 66.47, 69.80, 34.54, 50.78]
      augmix: [38.30, 66.54, 70.16, null, 56.87]
      mad+augmix: [36.19, 68.04, 73.11, null, 57.94]
      padain: [33.66, null, 65.24, 32.04, 48.98]
      mad+padain: [34.66, null, 70.10, 42.85, 53.31]
      mixstyle: [37.44, 67.60, 70.38, 34.57, 52.50]
      mad+mixstyle: [41.57, 69.88, 71.61, 41.58, 56.16]
      acvc: [48.05, 73.68, 77.39, 55.30, 63.61]
      mad+acvc: [52.95, 75.51, 77.25, 57.75, 65.87]
      dsu: [42.10, 71.54, 74.51, 47.75, 58.97]
      mad+dsu: [44.15, 72.41, 74.47, 49.60, 60.16]

mad-vlcs:
  description: MAD on VLCS, alone and on top of augmentation methods.
  extends: _mad-images
  lr: 0.001
  mad.heads: 5
  spellings: {voc: [pascal]}
  reduced:
    study: {tasks: ["voc:labelme,caltech,sun", "labelme:voc,caltech,sun"]}
  published:
    source: Qu et al. (2023), VLCS
    columns: [voc, labelme, caltech, sun, mean]
    scores:
      erm: [76.72, 58.86, 44.95, 57.71, 59.56]
      mad: [76.21, 67.97, 46.55, 61.04, 62.95]
      augmix: [75.25, 59.52, 45.90, null, 59.53]
      mad+augmix: [76.57, 65.60, 44.35, null, 61.50]
      padain: [76.03, 65.21, 43.17, null, 60.59]
      mad+padain: [76.57, 68.90, 42.92, null, 63.08]
      mixstyle: [75.73, 61.29, 44.66, null, 59.56]
      mad+mixstyle: [75.00, 66.17, 43.61, null, 61.70]
      acvc: [76.15, null, 47.43, null, 61.25]
      mad+acvc: [76.15, null, 48.04, null, 63.82]
      dsu: [76.93, 69.20, null, 58.36, 62.76]
      mad+dsu: [76.99, 70.85, null, 62.23, 63.71]
      mad stage1=0: 60.41
      mad heads=1: 60.49

mad-pointda:
  description: MAD on the point clouds of PointDA-10.
  extends: [_sgd, _mad]
  backbone: pointnet
  lr: 0.001
  mad.heads: 3
  points.count: 1024
  points.thin: 1
  points.pointda_poses: true  # The published protocol turns ShapeNet by class, test clouds too.
  study: {methods: [erm, mad, mixstyle, mad+mixstyle, dsu, mad+dsu]}
  reduced: {backbone: pointnet-small, points.count: 128, lr: 0.003, batch_size: 32}
  published:
    source: Qu et al. (2023), PointDA-10
    columns: [shapenet, scannet, modelnet, mean]
    scores:
      erm: [25.69, null, 32.94, 34.57]
      mad: [31.11, null, 34.69, 37.91]
      mixstyle: [null, null, 27.93, 33.78]
      mad+mixstyle: [null, null, 33.57, 38.16]
      dsu: [25.74, null, 31.61, 33.63]
      mad+dsu: [28.92, null, 32.72, 36.45]
      mad stage1=0: 35.67
      mad heads=1: 36.61

mad-amazon:
  description: MAD on the 5,000 count features of Amazon Reviews.
  extends: [_sgd, _mad]
  backbone: mlp
  lr: 0.001
  schedule: constant  # Under a decay, this rate leaves the training loss near its start.
  mad.heads: 7
  sparse.max_features: 5000
  sparse.weighting: raw
  sparse.hidden: [1000, 500]
  sparse.dropout: 0.4
  sparse.blank: 0
  study: {methods: [erm, mad, mixup, mad+mixup, mixstyle, mad+mixstyle, dsu, mad+dsu]}
  reduced: {sparse.hidden: [256, 128]}
  published:
    source: Qu et al. (2023), Amazon Reviews
    columns: [dvd, electronics, kitchen, book, mean]
    scores:
      erm: [null, null, null, 71.58, 73.15]
      mad: [null, null, null, 74.67, 74.60]
      mixup: [74.83, 72.17, 73.58, 72.67, 73.31]
      mad+mixup: [75.33, 73.58, 74.33, 73.75, 74.25]
      mixstyle: [74.75, 73.17, 74.33, 72.33, 73.65]
      mad+mixstyle: [75.17, 72.75, 75.00, 75.25, 74.54]
      dsu: [null, null, null, 73.08, null]
      mad+dsu: [null, null, null, 75.17, null]
      mad stage1=0: 74.00
      mad heads=1: 74.31

mad-gta5:
  description: MAD for segmentation, from GTA5 to Cityscapes.
  extends: [_sgd, _mad]
  backbone: deeplabv2-resnet101.tv_in1k
  lr: 0.0005
  batch_size: 8
  epochs: 20
  schedule: poly
  image_size: 720
  class_balance: 0
  mad.heads: 3
  segmentation.jitter: 0
  segmentation.focus: 0
  segmentation.longest_side: 1280
  study: {methods: [erm, mad, padain, mixstyle, dsu, mad+dsu], tasks: ["gta:cityscapes"]}
  reduced:
    backbone: deeplabv2-resnet18.tv_in1k
    lr: 0.0003
    epochs: 1
    image_size: 64
    segmentation.longest_side: 256
    study: {methods: [erm, mad]}
  published:
    source: Qu et al. (2023), GTA5 to Cityscapes
    columns: [gta, mean]
    scores:
      erm: [37.0, 37.0]
      mad: [38.9, 38.9]
      padain: [38.3, 38.3]
      mixstyle: [40.3, 40.3]
      dsu: [42.3, 42.3]
      mad+dsu: [43.8, 43.8]

mad-amazon-ablation:
  description: "Table 6: MAD with one stage and with one head, on Amazon Reviews."
  extends: [mad-amazon, _mad-ablation]

mad-vlcs-ablation:
  description: "Table 6: MAD with one stage and with one head, on VLCS."
  extends: [mad-vlcs, _mad-ablation]

mad-pointda-ablation:
  description: "Table 6: MAD with one stage and with one head, on PointDA-10."
  extends: [mad-pointda, _mad-ablation]

mad-amazon-heads:
  description: "Figure 3: accuracy against the number of biased heads, M."
  extends: mad-amazon
  study: {methods: [erm, mad], grid: {mad.heads: [1, 3, 5, 7, 9]}}

mad-amazon-stage1:
  description: "Figure 3: accuracy against the length of the first stage, T."
  extends: mad-amazon
  study: {methods: [erm, mad], grid: {mad.stage1: [0, 0.02, 0.06, 0.1, 0.2]}}

mad-vlcs-frequency:
  description: "Figure 4: accuracy on low and high frequencies while training on LabelMe."
  extends: [mad-vlcs, _mad-figure]
  curves: true
  figures: [frequency]
  study: &labelme {tasks: ["labelme:voc,caltech,sun"]}
  reduced: {study: *labelme}

mad-pacs-confusion:
  description: "Figure 5: confusion matrices from Cartoon to Sketch."
  extends: [mad-pacs, _mad-figure]
  study: &cartoon {tasks: ["cartoon:sketch"]}
  reduced: {study: *cartoon}

mad-gta5-examples:
  description: "Figure 5: segmented Cityscapes images, with and without MAD."
  extends: [mad-gta5, _mad-figure]
