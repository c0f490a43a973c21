#!/usr/bin/env bash
# Installs the system packages that the build and the tests need, and any further ones given as arguments.
set -euo pipefail

packages=(build-essential pkg-config python3 python3-dev python3-venv libjansson-dev libunwind-dev libcmocka-dev
    libiberty-dev libdw-dev zlib1g-dev libxxhash-dev rapidjson-dev libdeflate-dev libsqlite3-dev "$@")

if ! command -v apt-get >/dev/null; then
    echo "setup: this system has no apt; install its equivalents of: ${packages[*]}" >&2
    exit 0
fi

missing=()
for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -qq -y --no-install-recommends "${missing[@]}"
