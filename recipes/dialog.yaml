# Cornell Movie-Dialogs: an utterance, and its reply. The news is for pre-training.
corpora:
  - name: cornell
    paired:
      language: en
      source: ${CEMAT_DATA:-../data}/dialog/cornell.source.gz
      target: ${CEMAT_DATA:-../data}/dialog/cornell.target.gz
    encoding: cp1252
    held_out: 0.1
  - name: news
    monolingual:
      en: ${CEMAT_DATA:-../data}/wmt/mono.en.gz
vocabulary: {sentencepiece: 4000}
