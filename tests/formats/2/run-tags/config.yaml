format: 2
data: m.csv
modality: table
target_type: multilabel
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
backbone: columns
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
metric: auroc
selection: validation
adapt: null
seed: 0
device: auto
devices: 1
precision: auto
report: true
keep: previews
curves: false
figures: []
tensorboard: false
options:
  table:
    hidden:
    - 256
    - 128
    dropout: 0.1
    blank: 0.2
    max_categories: 100
    max_words: 500
    lasso: 0.4
    scaling: null
    date_order: null
  linear:
    kind: auto
    penalty: 2.0
    shrinkage: 0.5
    by_column: false
fingerprints:
  training data: f4de9fd125554ec846c6f90cb55b6ffd
  validation data: dce8e811e6751bf985d5b802c472b264
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: aa373e57900f019dc471d62cad14cb9b
  backbone: e3b0c44298fc1c149afbf4c8996fb924
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
