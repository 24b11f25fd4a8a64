# The paper's ablation without monolingual text.
data: {monolingual: false}
