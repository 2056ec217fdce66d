#!/usr/bin/env bash
# Usage: scripts/gpu.sh [STAGE]... [OPTION]... [-- BENCHMARK_ARGUMENT...]
#
# Builds nn/ alone for the GPU at hand, checks it and times it. It needs CMake, a C compiler, the CUDA
# toolkit and cuDNN, and installs nothing. With no STAGE it runs test and bench.
#   build           only build, as every stage first does
#   test            the self-test, against the portable CPU kernels
#   sanitize        the self-test under compute-sanitizer
#   bench           each workload beside PyTorch; needs torch and torchvision (see bench/gpu.py --help)
#   --device D      cuda (the default), cuda:N, or cpu to try the script with no GPU
#   --case CASE     a case or group of the self-test, in place of all; may be repeated
#   --skip CASE     one to leave out; may be repeated
#   --tool TOOL     compute-sanitizer's memcheck (the default), initcheck, racecheck or synccheck; may be repeated
#
# FL_GPU_BUILD names the build folder (default: build-gpu/), and PYTHON the interpreter (default: python3).
# CUDNN_ROOT names cuDNN's folder, if it is neither with the toolkit nor with PyTorch.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

build=$(realpath -m "${FL_GPU_BUILD:-$root/build-gpu}")
python=${PYTHON:-python3}
device=cuda
stages=() cases=() tools=()
while (($#)); do
    case $1 in
    build | test | sanitize | bench) stages+=("$1") ;;
    --device | --case | --skip | --tool)
        (($# > 1)) || die "$1 needs a value; see --help" 2
        case $1 in
        --device) device=$2 ;;
        --case) cases+=("$2") ;;
        --skip) cases+=(--skip "$2") ;;
        --tool) tools+=("$2") ;;
        esac
        shift
        ;;
    --) shift && break ;;
    -h | --help) usage && exit ;;
    *) die "unknown argument '$1'; see --help" 2 ;;
    esac
    shift
done
((${#stages[@]})) || stages=(test bench)
((${#tools[@]})) || tools=(memcheck)
PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin

# Prints CMake's options for the cards at hand, one on a line.
cuda_options() {
    local cards cudnn=${CUDNN_ROOT:-}
    cards=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) || cards=
    [[ -z $cards ]] || echo "-DCMAKE_CUDA_ARCHITECTURES=$(tr -d '. ' <<<"$cards" | sort -u | sed 's/$/-real/' | paste -sd';')"
    if [[ -z $cudnn ]] && ! nvcc -E -x c++ -include cudnn.h /dev/null >/dev/null 2>&1; then
        cudnn=$("$python" -c 'import nvidia.cudnn; print(*nvidia.cudnn.__path__)' 2>/dev/null) || cudnn=
    fi
    [[ -z $cudnn ]] || echo "-DCUDNN_ROOT=$cudnn"
}

run_build() {
    local options=(-DFLURRY_CUDA=OFF)
    if [[ $device != cpu ]]; then
        command -v nvcc >/dev/null || die "nvcc is not on the PATH; install the CUDA toolkit, or set CUDA_HOME"
        mapfile -t options < <(echo -DFLURRY_CUDA=ON && cuda_options)
    fi
    build_into "$build" -DFLURRY_NN_ONLY=ON "${options[@]}"
    if [[ $device != cpu && ! -f $build/lib/flurry/libflurry_cuda.so ]]; then
        grep -i 'cuda\|cudnn' "$build/build.log" >&2 || true
        die "CMake did not find the CUDA toolkit or cuDNN; the whole log is $build/build.log"
    fi
}

self_test=("$build/nn/fl_self_test" --device "$device" "${cases[@]}")

run_test() {
    "${self_test[@]}"
}

# Asking whether cuDNN supports an algorithm may fail by design, so only faults in kernels count.
# Only memcheck can follow the tensor-core kernels of NVIDIA's libraries, so the other tools run without them.
run_sanitize() {
    local tool status=0
    for tool in "${tools[@]}"; do
        say "Under $tool"
        local plain=()
        [[ $tool == memcheck ]] || plain=(NVIDIA_TF32_OVERRIDE=0)
        env "${plain[@]}" compute-sanitizer --tool "$tool" --report-api-errors no \
            --print-limit 10 --error-exitcode 1 "${self_test[@]}" --in-process || status=1
    done
    return "$status"
}

run_bench() {
    "$python" "$root/bench/gpu.py" --build "$build" --device "$device" "$@"
}

# On a fresh machine, reading PyTorch from disk takes about as long as the build.
if [[ " ${stages[*]} " == *" bench "* ]]; then
    "$python" -c 'import torch, torchvision' >/dev/null 2>&1 &
fi
run_build
failed=()
for stage in "${stages[@]}"; do
    [[ $stage != build ]] || continue
    say "[$SECONDS s] $stage"
    "run_$stage" "$@" || failed+=("$stage")
done
((${#failed[@]} == 0)) || die "after $SECONDS s, these stages failed: ${failed[*]}"
say "[$SECONDS s] Done"
