# A recipe is settings, as `--set` takes them, and the keys that docs/recipes.md lists.
# `reduced` holds what the recipe's twin, NAME-reduced, changes.

_sgd:
  optimizer: sgd
  weight_decay: 0.0005
  warmup: 0
  batch_size: 64
  tune: all
  study: {seeds: 3}
  reduced: {optimizer: adamw, lr: 0.001, weight_decay: 0.01, schedule: cosine, warmup: 0.05, epochs: 4}

_resnet18:
  extends: _sgd
  backbone: resnet18.tv_in1k
  image_size: 224
  reduced: {image_size: 64, batch_size: 32, lr: 0.002, backbone_lr_scale: 0.05}
