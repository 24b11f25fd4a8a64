# German and French sentences from three WET files of Common Crawl, with MUSE dictionaries.
# It fetches a few hundred MB by itself:
#   cemat prepare recipes/crawl.yaml --out out/crawl
corpora:
  - name: web
    crawl: ${COMMON_CRAWL:-https://data.commoncrawl.org}/crawl-data/CC-MAIN-2026-12/wet.paths.gz
    files: 3
    seed: 1
    languages: [de, fr]
    trust_header: true
    max_sentences: 50000
    held_out: 0.01
dictionaries: ${MUSE:-https://dl.fbaipublicfiles.com/arrival/dictionaries}
vocabulary: {sentencepiece: 8000}
