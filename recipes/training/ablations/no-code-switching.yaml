# The paper's ablation without aligned code-switching & masking.
noise: {switch_bilingual: 0, switch_monolingual: 0}
