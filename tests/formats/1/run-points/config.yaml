format: 1
data: points
modality: points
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
method: erm
plugins: []
backbone: pointnet-small
tune: all
image_size: null
epochs: 10
batch_size: 8
optimizer: adamw
lr: 0.005
backbone_lr_scale: 1.0
weight_decay: 0.05
schedule: cosine
warmup: 0.05
class_balance: 0.0
metric: accuracy
seed: 0
device: auto
devices: 1
precision: auto
report: false
curves: false
figures: []
tensorboard: false
options:
  points:
    count: 16
    keep_scale: false
    align: false
    up: z
    thin: 0.08
fingerprints:
  training data: 7dede4ff9519a46623e6eb815e8f3328
  validation data: 7febc76c1b80d8770288151691e19274
  unlabeled data: 6d53203fe6fa4ee077e1a3b0c8408d02
  test data: 9a6792be10fba123dc228721aa9f3cb7
  backbone: 8118a060bf31ed108075c2bca450063e
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
