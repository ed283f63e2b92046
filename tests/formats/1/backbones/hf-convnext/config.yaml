format: 1
data: image
modality: image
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
- b
- t
- u
- v
validation_fraction: 0.1
method: ridge
plugins: []
backbone: ./m-hf-convnext
tune: head
image_size: 32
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
  image:
    flip: true
    crop_area: 0.7
    jitter: 0.0
    hue: 0.0
    greyscale: 0.0
  ridge:
    penalty: 2.0
fingerprints:
  training data: 30744c98827c4808c832b04ccaf6385a
  validation data: fbff2a360b4d368f038fb0651b198426
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: 4d4f523959b962b238c9e50b9c6ebe69
  backbone: 63d3523a0697ea4dd7ddab2ff2cd3f96
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
