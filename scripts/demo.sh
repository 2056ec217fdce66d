#!/usr/bin/env bash
# Usage: scripts/demo.sh [IDX_FOLDER]
#
# Installs what is missing, builds, and trains a classifier with a scheduler, a server and four trainers, each
# a real process. The data is Debian's Fashion-MNIST, or the folder given. All output goes in runs/demo/.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

recipe=mnist_cnn
rounds=3
work=$root/runs/demo

case ${1:-} in
-h | --help) usage && exit ;;
-*) die "unknown option '$1'; see --help" 2 ;;
esac
(($# <= 1)) || die "unexpected argument '$2'; see --help" 2
if (($#)); then
    [[ -e $1 ]] || die "$1 does not exist; give a folder of IDX files, or nothing for Fashion-MNIST" 2
    data=$(realpath "$1")
    install_packages build
else
    data=/usr/share/datasets/fashion-mnist
    install_packages build data
fi
build_into "$build"

# The job's own paths are relative, so nothing in the checkout's path is read as YAML or as a {key}.
mkdir -p "$work"
cd "$work"
say "Splitting $data among four trainers"
"$build/bin/fl_data" split "$data" --nodes 4 --out shards

say "Training $recipe for $rounds rounds"
"$build/bin/fl_sim" "$recipe" --processes --fresh --job-dir job --set 'data.path="shards/{id}"' \
    --set "rounds=$rounds"

say "Scoring the saved model on the test split"
"$build/bin/fl_model" eval job/model.safetensors --data "$data"
echo "model: $work/job/model.safetensors"
