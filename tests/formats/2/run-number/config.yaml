format: 2
data: n.csv
modality: table
target_type: number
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
method: trees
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
metric: mae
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
  trees:
    kind: boosted
    rounds: 15
    leaves: 4
    rate: 0.06
fingerprints:
  training data: 1aeef59600073bdbbccf321191166fa6
  validation data: e873dbac2197b8f35304a18ed463d29f
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: 85304e821bd1e1230de9d264569e65c8
  backbone: e3b0c44298fc1c149afbf4c8996fb924
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
