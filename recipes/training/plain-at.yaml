# `at` on `tiny` with AdamW alone, random weights, no guided alignment and the whole softmax.
initialization: random
optimizer:
  {muon_gain: 0, softmax_share: 1, learning_rate: 3.0e-3, warmup_share: 0.25, weight_decay: 1.0e-4}
at: {guided_alignment: 0}
