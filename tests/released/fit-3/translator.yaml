# 3.2 minutes on fr-de, after text is translated en-fr by the stage before.
# By its end your 28,405 pairs are read about 2.7 times, so dropout is 0.
# It was cut to 1.1 minutes, which the work before it left.
objective: at
pairs:
- fr-de
seed: 1
max_minutes: 1.107
validation:
  rounds: 4
  rows: 500
  every: 100000
initialization: mimetic
model:
  encoder_layers: 4
  decoder_layers: 2
  width: 128
  feed_forward: 256
  heads: 4
  dropout: 0.0
data:
  batch_tokens: 640
optimizer:
  learning_rate: 0.006
  muon_gain: 2
  weight_decay: 0.03
  warmup_share: 0.05
at:
  guided_alignment: 0.5
  substitution: 0.0
  crossover: 0.0
  recombine_until: 0.67
