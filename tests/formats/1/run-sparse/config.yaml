format: 1
data: sparse
modality: sparse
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
backbone: mlp
tune: all
image_size: null
epochs: 10
batch_size: 8
optimizer: adamw
lr: 0.0003
backbone_lr_scale: 1.0
weight_decay: 0.01
schedule: cosine
warmup: 0.05
class_balance: 0.0
metric: accuracy
seed: 0
device: auto
devices: 1
precision: auto
report: false
curves: false
figures: []
tensorboard: false
options:
  sparse:
    weighting: relevance
    hidden:
    - 8
    - 8
    dropout: 0.4
    blank: 0.1
    max_features: 50000
fingerprints:
  training data: e93dc027c561ed6b8824991c384a67b5
  validation data: a801dc26f796fc876fd9d19c2cf6ce96
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: 0caac2ed70b7578fd25db4eacb0cfb7c
  backbone: bcbc41075722c4272c40dc6f25fd5012
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
