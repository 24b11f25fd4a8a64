# The paper's ablation without parallel text.
data: {bilingual: false}
