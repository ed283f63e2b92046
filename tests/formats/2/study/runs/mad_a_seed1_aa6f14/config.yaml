format: 2
data: data.csv
modality: table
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
method: mad
effort: null
plugins: []
backbone: mlp
tune: all
image_size: null
epochs: 2
batch_size: 256
optimizer: adamw
lr: 0.004
backbone_lr_scale: 1.0
weight_decay: 0.01
schedule: cosine
warmup: 0.2
class_balance: 0.0
metric: accuracy
selection: validation
adapt: null
seed: 1
device: auto
devices: 1
precision: auto
report: false
keep: previews
curves: false
figures: []
tensorboard: false
options:
  table:
    hidden:
    - 8
    - 8
    dropout: 0.1
    blank: 0.2
    max_categories: 100
    max_words: 500
    lasso: 0.4
    scaling: null
    date_order: null
  mad:
    heads: 5
    stage1: 0.06
    orthogonality: 1.0
fingerprints:
  training data: 01222bfff13e576c01affbdc2f58e260
  validation data: 9f8cbff140804991d67d89476152d5ef
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: 4749850843da77b714a8e0679225a5ad
  backbone: f443fb9eac6101dcbd176c1e3231e1e5
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
