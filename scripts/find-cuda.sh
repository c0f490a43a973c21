#!/usr/bin/env bash
# Gathers links to the CUDA, CUPTI and NVTX files in DIR/include and DIR/lib: from the toolkit at $CUDA_HOME
# (default /usr/local/cuda) if it has them all, or else from NVIDIA's own packages on PyPI.
set -euo pipefail
shopt -s nullglob

mkdir -p "${1:?usage: find-cuda.sh DIR}"
dir=$(realpath "$1")
toolkit=${CUDA_HOME:-/usr/local/cuda}

link_from() {
    rm -rf "${dir:?}/include" "${dir:?}/lib"
    mkdir "$dir/include" "$dir/lib"
    for root in "$@"; do
        for file in "$root"/include/*; do ln -sfn "$file" "$dir/include/"; done
        for file in "$root"/lib{,64}/lib{cudart,cupti}*; do ln -sfn "$file" "$dir/lib/"; done
    done
}

is_complete() {
    for header in cuda.h cuda_runtime_api.h crt/host_defines.h cupti.h nvtx3/nvToolsExt.h; do
        [[ -r $dir/include/$header ]] || return 1
    done
    grep -q '^#define CUDA_VERSION 13' "$dir/include/cuda.h"
}

link_from "$toolkit" "$toolkit/extras/CUPTI"
if ! is_complete; then
    echo "No complete CUDA 13 toolkit at $toolkit: fetching NVIDIA's packages into $dir" >&2
    python3 -m venv "$dir/pip"
    "$dir/pip/bin/pip" install --quiet --no-deps --upgrade --target "$dir/packages" nvidia-cuda-runtime==13.0.96 \
        nvidia-cuda-crt==13.0.88 nvidia-cuda-cupti==13.0.85 nvidia-nvtx==13.0.85
    link_from "$dir/packages/nvidia/cu13"
    is_complete
fi
touch "$dir/ready"
