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
method: auto
effort: standard
plugins: []
backbone: null
tune: null
image_size: null
epochs: null
batch_size: null
optimizer: null
lr: null
backbone_lr_scale: null
weight_decay: null
schedule: null
warmup: null
class_balance: null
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
  table:
    hidden: 8,8
  trees:
    rounds: 10
fingerprints:
  training data: 05840c8662e6ff12a777046fab8f66fc
  validation data: 265585e33f7549bc983da4b1fdf0861e
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: 4749850843da77b714a8e0679225a5ad
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
  new labels: 581c04e0e6507f2e025573177e42e283
