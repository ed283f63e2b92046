format: 1
data: text.csv
modality: text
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
method: ridge
plugins: []
backbone: ./m-text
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
seed: 0
device: auto
devices: 1
precision: bf16
report: false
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
    max_features: 5000
  ridge:
    penalty: 2.0
fingerprints:
  training data: aaeeeaa04913eee16f8fba7daddb3433
  validation data: b14335136660cbe7eb680a4a27e8dba8
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: d29a195d8571060eb2547654891e033a
  backbone: fe5504eae05dd4793f0d11b58c34bdc6
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
