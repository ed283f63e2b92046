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
  training data: 05840c8662e6ff12a777046fab8f66fc
  validation data: 265585e33f7549bc983da4b1fdf0861e
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: 4749850843da77b714a8e0679225a5ad
  backbone: cbcb8ee463642f166bea38bc56af3940
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
