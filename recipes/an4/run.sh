#!/usr/bin/env bash
# Word recognition on CMU's AN4. It has no dev set, so `train` sets some training speakers aside.
set -euo pipefail

corpus="" exp=exp/an4 config=an4
source "$(dirname "$0")/../options.sh"

if runs 1; then
  require_corpus "the directory that holds AN4's etc/ and wav/"
  asrkit prep sphinx "$corpus" "$exp"
fi
if runs 2; then asrkit features "$exp" --config "$config"; fi
if runs 3; then asrkit train "$exp" --config "$config"; fi
if runs 4; then asrkit decode "$exp" --lm corpus --lexicon "$exp/lang/lexicon.txt"; fi
if runs 5; then asrkit align "$exp"; fi
if runs 6; then asrkit score "$exp"; fi
