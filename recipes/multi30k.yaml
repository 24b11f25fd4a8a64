# Multi30k image captions: English with German and with French, and MUSE dictionaries.
# `make data` downloads them into data/. Set CEMAT_DATA to read them from another folder.
corpora:
  - name: multi30k
    parallel:
      en: ${CEMAT_DATA:-../data}/multi30k/train.en.gz
      de: ${CEMAT_DATA:-../data}/multi30k/train.de.gz
  - name: multi30k
    parallel:
      en: ${CEMAT_DATA:-../data}/multi30k/train.en.gz
      fr: ${CEMAT_DATA:-../data}/multi30k/train.fr.gz
  - name: val
    split: valid
    parallel:
      en: ${CEMAT_DATA:-../data}/multi30k/val.en.gz
      de: ${CEMAT_DATA:-../data}/multi30k/val.de.gz
  - name: val
    split: valid
    parallel:
      en: ${CEMAT_DATA:-../data}/multi30k/val.en.gz
      fr: ${CEMAT_DATA:-../data}/multi30k/val.fr.gz
  - name: test_2016
    split: test
    parallel:
      en: ${CEMAT_DATA:-../data}/multi30k/test_2016_flickr.en.gz
      de: ${CEMAT_DATA:-../data}/multi30k/test_2016_flickr.de.gz
dictionaries: ${CEMAT_DATA:-../data}/muse
vocabulary: {sentencepiece: 8000}
