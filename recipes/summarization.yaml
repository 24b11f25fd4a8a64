# SciTLDR: an abstract, and its summary in one sentence. The news is for pre-training.
corpora:
  - name: scitldr
    paired:
      language: en
      source: ${CEMAT_DATA:-../data}/summarization/train.source.gz
      target: ${CEMAT_DATA:-../data}/summarization/train.target.gz
  - name: scitldr
    split: valid
    paired:
      language: en
      source: ${CEMAT_DATA:-../data}/summarization/dev.source.gz
      target: ${CEMAT_DATA:-../data}/summarization/dev.target.gz
  - name: news
    monolingual:
      en: ${CEMAT_DATA:-../data}/wmt/mono.en.gz
vocabulary: {sentencepiece: 4000}
