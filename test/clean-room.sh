#!/usr/bin/env bash
# Runs a command with an empty home and temporary folder, so that nothing left on the machine can help it. Where mounts
# are allowed, /tmp itself is empty too, which catches paths that ignore TMPDIR.
set -euo pipefail

room=$(mktemp -d /var/tmp/zprof.XXXXXX)
trap 'chmod -R u+rwx "$room"; rm -rf "$room"' EXIT
chmod 755 "$room" # some tests give up root
mkdir -m 1777 "$room/tmp" "$room/home"
export HOME=$room/home
unset XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME

if [[ $(pwd -P) != /tmp/* ]] && unshare --mount mount --bind "$room/tmp" /tmp 2>/dev/null; then
    # shellcheck disable=SC2016
    TMPDIR=/tmp unshare --mount sh -c 'mount --bind "$0" /tmp && exec "$@"' "$room/tmp" "$@"
else
    TMPDIR=$room/tmp "$@"
fi
