"""The synthetic demo corpus, which `scripts/make_demo_corpus.py` writes in TIMIT's layout."""

from pathlib import Path

DEMO_ARCHIVE = Path(__file__).with_name("demo.zip")
