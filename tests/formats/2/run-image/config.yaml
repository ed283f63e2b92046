format: 2
data: image
modality: image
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
method: ridge
effort: null
plugins: []
backbone: resnet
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
selection: validation
adapt: null
seed: 0
device: auto
devices: 1
precision: '32'
report: false
keep: previews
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
    strong: 0.0
    rotate: 0.0
    invert: 0.0
    standardize: false
  ridge:
    penalty: 2.0
    names: false
fingerprints:
  training data: 30744c98827c4808c832b04ccaf6385a
  validation data: fbff2a360b4d368f038fb0651b198426
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: 81d543e66aa99f2968f5f504d6c4327e
  backbone: 752512ef60609b83aaad3c5fdb192b18
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
