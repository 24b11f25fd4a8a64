# English and German news without a pair, for MASS, mBART and unsupervised translation.
# The pairs only validate. docs/contributing.md lists the files of CEMAT_DATA.
corpora:
  - name: news
    monolingual:
      en: ${CEMAT_DATA:-../data}/wmt/mono.en.gz
      de: ${CEMAT_DATA:-../data}/wmt/mono.de.gz
  - name: dev
    split: valid
    parallel:
      en: ${CEMAT_DATA:-../data}/wmt/dev.en-de.en.gz
      de: ${CEMAT_DATA:-../data}/wmt/dev.en-de.de.gz
dictionaries: ${CEMAT_DATA:-../data}/muse
vocabulary: {sentencepiece: 8000}
