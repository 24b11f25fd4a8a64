# 5.63 minutes on en-de, with 3,000 pairs and back-translated text.
# That is about 63 pass(es) over the data, so dropout is 0.23.
objective: at
pairs:
- en-de
seed: 1
max_minutes: 5.63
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
  dropout: 0.23
data:
  batch_tokens: 1024
optimizer:
  learning_rate: 0.006
  muon_gain: 2
  weight_decay: 0.11
  warmup_share: 0.05
at:
  guided_alignment: 0.5
