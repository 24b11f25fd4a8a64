# The paper's ablation with one masking ratio in the place of the dynamic ones.
noise:
  source: {low: 0.35, high: 0.35}
  target: {low: 0.35, high: 0.35}
  monolingual: {low: 0.35, high: 0.35}
