# The paper's ablation with one masking ratio in the place of the dynamic ones.
noise:
  source: {low: 0.15, high: 0.15}
  target: {low: 0.15, high: 0.15}
  monolingual: {low: 0.15, high: 0.15}
