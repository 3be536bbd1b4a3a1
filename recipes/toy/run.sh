#!/usr/bin/env bash
# Mesnard and Auvolat's toy task. It has no test set, and no times to align to.
set -euo pipefail

corpus="" exp=exp/toy config=toy
source "$(dirname "$0")/../options.sh"
[[ -z $corpus ]] || bad_usage "the toy task makes its own data"

if runs 1; then asrkit prep toy "$exp"; fi
if runs 2; then asrkit features "$exp" --config "$config"; fi
if runs 3; then asrkit train "$exp" --config "$config"; fi
if runs 4; then asrkit decode "$exp" --set dev; fi
if runs 6; then asrkit score "$exp" --set dev; fi
