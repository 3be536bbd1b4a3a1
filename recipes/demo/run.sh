#!/usr/bin/env bash
# Every stage, on the synthetic corpus that comes with asrkit.
set -euo pipefail

corpus="" exp=exp/demo config=demo
source "$(dirname "$0")/../options.sh"
[[ -z $corpus ]] || bad_usage "the demo has its own corpus"

if runs 1; then asrkit prep demo "$exp"; fi
if runs 2; then asrkit features "$exp" --config "$config"; fi
if runs 3; then asrkit train "$exp" --config "$config"; fi
if runs 4; then asrkit decode "$exp"; fi
if runs 5; then asrkit align "$exp"; fi
if runs 6; then asrkit score "$exp" --examples 5; fi
if runs 7; then asrkit report "$exp" --audio; fi
