format: 3
data: inputs/text.csv
modality: text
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
encoding: null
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
- b
- u
- v
- t
validation_fraction: null
method: linear
effort: null
time_limit: null
plugins: []
backbone: counts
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
min_recall: {}
selection: validation
adapt: null
seed: 0
device: auto
devices: 1
precision: auto
report: false
keep: summaries
curves: false
figures: []
tensorboard: false
options:
  text:
    weighting: relevance
    hidden:
    - 1000
    - 500
    dropout: 0.4
    blank: 0.1
    max_tokens: 512
    prefix: null
    terms: words
    max_features: 5000
  linear:
    kind: auto
    penalty: 2.0
    shrinkage: 0.5
    by_column: false
fingerprints:
  training data: e1e42d1696f8125f14ce49b78185ac7c
  validation data: 6f1460b02d1aabcab0f6d193160f708e
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: c036a9383b18004b8af176c6ca75b7c1
  backbone: e3b0c44298fc1c149afbf4c8996fb924
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
