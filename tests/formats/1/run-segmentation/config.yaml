format: 1
data: segmentation
modality: segmentation
domains: {}
splits: null
domain_column: null
label_column: null
text_column: []
id_column: null
ignore_columns: []
group_column: null
group_regex: null
sheet: null
rename: {}
classes: []
skip_bad: false
labeled:
- a
unlabeled: []
test:
- t
validation_fraction: 0.1
method: erm
plugins: []
backbone: segmentation-backbone
tune: all
image_size: 24
epochs: 10
batch_size: 8
optimizer: adamw
lr: 0.003
backbone_lr_scale: 0.25
weight_decay: 0.01
schedule: cosine
warmup: 0.05
class_balance: 0.35
metric: miou
seed: 0
device: auto
devices: 1
precision: auto
report: false
curves: false
figures: []
tensorboard: false
options:
  segmentation:
    flip: true
    scale: 1.4
    jitter: 1.0
    focus: 0.5
    longest_side: null
    tile: null
    colours: null
fingerprints:
  training data: 1b5615f8329381afb1c8e5b7cd5f77bf
  validation data: fa92b23ad827b5d10434563bbc8a6875
  unlabeled data: 2814581ea7487823da231138b3dbc4af
  test data: 4094e889c9fa865e33022df07b603169
  backbone: bbbda113acf63b9f8f6087d091cfa998
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
