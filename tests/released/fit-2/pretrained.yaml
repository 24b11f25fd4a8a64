# 3.76 minutes on all 2 directions, which teach one another.
# That is about 46 pass(es) over the data, so dropout is 0.18.
# The model has 4 + 2 layers of width 128: a larger one would get too few steps, or too little text.
objective: at
pairs:
- de-en
- en-de
seed: 1
max_minutes: 3.76
validation:
  rounds: 4
  rows: 250
  every: 100000
initialization: mimetic
model:
  encoder_layers: 4
  decoder_layers: 2
  width: 128
  feed_forward: 256
  heads: 4
  dropout: 0.18
data:
  batch_tokens: 896
optimizer:
  learning_rate: 0.006
  muon_gain: 2
  weight_decay: 0.09
  warmup_share: 0.05
at:
  guided_alignment: 0.5
