# Sourced by each recipe, once it has set the defaults of corpus, exp and config.

stage=1
stop_stage=7

usage() {
  echo "usage: $0 [--corpus DIR] [--exp DIR] [--config CONFIG] [--stage N] [--stop-stage N]"
  echo "stages: 1 prep, 2 features, 3 train, 4 decode, 5 align, 6 score, 7 report"
}

bad_usage() {
  echo "error: $1" >&2
  usage >&2
  exit 2
}

while (($#)); do
  case $1 in
    -h | --help) usage; exit ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
  esac
  (($# > 1)) || bad_usage "$1 needs a value"
  case $1 in
    --corpus) corpus=$2 ;;
    --exp) exp=$2 ;;
    --config) config=$2 ;;
    --stage) stage=$2 ;;
    --stop-stage) stop_stage=$2 ;;
    *) bad_usage "there is no option $1" ;;
  esac
  shift 2
done
[[ $stage =~ ^[0-9]$ && $stop_stage =~ ^[0-9]$ ]] || bad_usage "a stage is a number from 1 to 7"

# An activated environment comes first; the one that `make` creates serves otherwise.
PATH=$PATH:$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.venv/bin

runs() {
  ((stage <= $1 && $1 <= stop_stage))
}

require_corpus() {
  [[ -n $corpus ]] || bad_usage "give --corpus DIR, $1"
}
