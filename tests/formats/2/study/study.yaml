format: 2
data: data.csv
protocol: single-source
seeds:
- 0
- 1
grid: {}
variants:
  erm:
    method: erm
    grid: {}
  mad:
    method: mad
    grid: {}
tasks:
  a:
    labeled:
    - a
    test:
    - t
    unlabeled: []
left_to_auto: []
settings:
  modality: table
  target_type: null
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
  validation_fraction: 0.1
  effort: null
  plugins: []
  backbone: mlp
  tune: all
  image_size: null
  epochs: 2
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
fingerprints:
  data of a: b9cf1aab9c8cb8202e54d85042c29d84
  data of t: 378e587ff97f05939287a6cc12bdd896
  plugins: 4f53cda18c2baa0c0354bb5f9a3ecbe5
