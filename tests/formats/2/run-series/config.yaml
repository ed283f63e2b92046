format: 2
data: series
modality: series
target_type: class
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
missing: {}
bands: []
recording_column: null
window: null
stride: null
rename: {}
classes: []
skip_bad: false
labeled:
- a
unlabeled: []
test:
- t
validation_fraction: 0.1
method: linear
effort: null
plugins: []
backbone: statistics
tune: head
image_size: null
epochs: 200
batch_size: 64
optimizer: sgd
lr: 0.01
backbone_lr_scale: 1.0
weight_decay: 0.1
schedule: cosine
warmup: 0.05
class_balance: 0.0
metric: accuracy
selection: validation
adapt: null
seed: 0
device: auto
devices: 1
precision: auto
report: false
keep: previews
curves: false
figures: []
tensorboard: false
options:
  series:
    vectors: true
    augment: 1.0
  linear:
    kind: auto
    penalty: 2.0
    shrinkage: 0.5
    by_column: false
fingerprints:
  training data: b03429200c2fe366931c6149dcd5dd88
  validation data: 70c4f78f41500b4d605b19d40fb3b5cb
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: ff33442f10ce574c51dd0b5e3fba401a
  backbone: e3b0c44298fc1c149afbf4c8996fb924
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
