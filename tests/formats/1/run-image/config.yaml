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
unlabeled:
- u
test:
- t
validation_fraction: 0.1
method: mad+dsbf
plugins: []
backbone: image-backbone
tune: head
image_size: 24
epochs: 10
batch_size: 8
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
precision: auto
report: true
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
  mad:
    heads: 5
    stage1: 0.06
    orthogonality: 1.0
  dsbf:
    lambda: null
    gamma: 1.0
    debias: true
    calibrate: true
    attention: true
    labeled_weight: 0.0
    epochs: null
    lr_scale: 1.0
    bottleneck: 8
fingerprints:
  training data: 30744c98827c4808c832b04ccaf6385a
  validation data: fbff2a360b4d368f038fb0651b198426
  unlabeled data: 58beb462139b9d83ce88335e384266cc
  test data: 81d543e66aa99f2968f5f504d6c4327e
  backbone: d015f3880485454aa5430b6f07a9ba0e
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
