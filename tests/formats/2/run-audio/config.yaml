format: 2
data: audio
modality: audio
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
backbone: log-mel-statistics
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
  audio:
    layer: -1
    rate: null
    augment: 1.0
  linear:
    kind: auto
    penalty: 2.0
    shrinkage: 0.5
    by_column: false
fingerprints:
  training data: 5f703920e80d7fc38626b780642f4309
  validation data: 2c5f225a1f7716deecb93b420eefb2ce
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: 8ad482cbe463c34eb279d4973ecc5f68
  backbone: e3b0c44298fc1c149afbf4c8996fb924
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
