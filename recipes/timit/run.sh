#!/usr/bin/env bash
# Phone recognition on TIMIT, or on a part of it such as NLTK's sample.
set -euo pipefail

corpus="" exp=exp/timit config=timit
source "$(dirname "$0")/../options.sh"

if runs 1; then
  require_corpus "the directory of TIMIT or of NLTK's sample"
  asrkit prep timit "$corpus" "$exp"
fi
if runs 2; then asrkit features "$exp" --config "$config"; fi
if runs 3; then asrkit train "$exp" --config "$config"; fi
if runs 4; then
  asrkit lm "$exp" --order 2 --name bigram
  asrkit decode "$exp" --lm bigram
fi
if runs 5; then asrkit align "$exp"; fi
if runs 6; then asrkit score "$exp"; fi
