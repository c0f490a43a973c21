#!/usr/bin/env bash
# Runs a command as on a hosted GPU machine: without libunwind, libdw and the CUDA toolkit, and with --gvisor under runsc.
# They are covered in a mount namespace of the command's own, which needs root. No file is changed.
set -euo pipefail

if [[ ${1:?usage: bare.sh [--gvisor] COMMAND...} != --in-namespace ]]; then
    exec unshare --mount --propagation private "$0" --in-namespace "$@"
fi
shift

empty=$(mktemp)
ldconfig -p | awk '$1 ~ /^lib(unwind|dw|elf|cupti|nvperf|cudart)[-._]/ {print $NF}' | xargs -r realpath | sort -u |
    xargs -r -n1 mount --bind "$empty"
toolkit=${CUDA_HOME:-/usr/local/cuda}
if [[ -d $toolkit ]]; then mount -t tmpfs none "$toolkit"; fi
trap 'rm "$empty"' EXIT

if [[ $1 == --gvisor ]]; then
    shift
    set -- runsc --network=none --ignore-cgroups --overlay2=none "do" --force-overlay=false "$@"
fi
"$@"
