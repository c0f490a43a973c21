#!/usr/bin/env bash
# Gathers the GPU tests into a folder that needs nothing from this machine. It has the layout of a checkout.
set -euo pipefail

build=${1:?usage: bundle.sh BUILD BUNDLE FILE...} bundle=${2:?}
shift 2
largest_bytes=32000000

rm -rf "$bundle"
mkdir -p "$bundle"/{test/gpu,build/gpu/lib/sites}
cp test/gpu/*.py test/gpu/README.md "$bundle/test/gpu"
cp "$build"/{zprof,libzprof.so} "$bundle/build"
for file in "$@"; do cp "$file" "$bundle/build/${file#"$build"/}"; done
# The workload keeps its debug information, by which call sites are named.
find "$bundle/build" -type f ! -name static ! -path '*/lib/*' -exec strip --strip-debug {} +

# What call sites need, apart from glibc.
for name in libunwind.so.8 libdw.so.1; do
    library=$(cc -print-file-name="$name")
    cp "$library" "$bundle/build/gpu/lib/sites"
    ldd "$library" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|pthread)\.so/ {print $3}' |
        xargs -r cp -t "$bundle/build/gpu/lib/sites"
done

cat >"$bundle/run" <<'END'
#!/bin/sh
# Tests zprof on this machine's GPU, and leaves summary.json and logs.tar.gz in $OUT. test/gpu/README.md has more.
unset BUILD
exec "${PYTHON:-python3}" -B "$(dirname "$0")/test/gpu/run.py" "$@"
END
chmod +x "$bundle/run"

if [[ $(env -u LD_LIBRARY_PATH ldd "$bundle/build/gpu/shared") != *"/build/gpu/lib/libcudart"* ]]; then
    echo "$bundle does not use its own libcudart" >&2
    exit 1
fi
bytes=$(du -sb "$bundle" | cut -f1)
if ((bytes >= largest_bytes)); then
    echo "$bundle has $bytes bytes, and must stay under $largest_bytes" >&2
    exit 1
fi
echo "wrote $bundle ($((bytes / 1000000)) MB): copy it to a machine with a GPU, and call ./run there"
