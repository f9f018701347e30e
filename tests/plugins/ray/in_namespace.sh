#!/usr/bin/env bash
# Runs a Python that has Ray, with these arguments, in a network namespace that has only loopback:
# Ray probes an outside address whenever it starts. When that Python ends, so does all it started.
# It needs root, uv and iproute2. With no arguments, it only builds the environment.
set -euo pipefail
cd "$(dirname "$0")/../../.."

export UV_PROJECT_ENVIRONMENT="$PWD/.peers/ray"
uv sync --quiet --compile-bytecode --package toolcrib-ray --group cluster
[ $# -gt 0 ] || exit 0
python="$UV_PROJECT_ENVIRONMENT/bin/python"
unset UV_PROJECT_ENVIRONMENT PYTHONDONTWRITEBYTECODE RAY_ADDRESS

# A short path, because Ray puts sockets in it.
folder=$(mktemp -d /tmp/ray.XXXX)
trap 'rm -rf "$folder"' EXIT
HOME=$folder RAY_TMPDIR=$folder RAY_USAGE_STATS_ENABLED=0 TOOLCRIB_TEST_NAMESPACE=1 \
    timeout -s KILL 1200 unshare -n -pf --mount-proc --kill-child \
    sh -c 'ip link set lo up && "$@"' - "$python" "$@"
