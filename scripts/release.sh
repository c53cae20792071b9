#!/usr/bin/env bash
# Builds the release archives, each with the tutti command and the manual, and
# their checksums.
#
#   release.sh [FOLDER [OS/ARCH...]]     by default into dist, for every system
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${1:-$root/dist}"
out=$(cd "${1:-$root/dist}" && pwd)
shift || true
(($#)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

cd "$root"
version=$(git describe --tags --always --dirty 2>/dev/null || echo unversioned)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

archives=()
for system; do
  name=tutti-${version//\//-}-${system/\//-}
  mkdir "$stage/$name"
  CGO_ENABLED=0 GOOS=${system%/*} GOARCH=${system#*/} go build -ldflags='-s -w' -trimpath -o "$stage/$name/" ./cmd/tutti
  for file in README.md LICENSE docs; do
    [[ ! -e $file ]] || cp -R "$file" "$stage/$name/"
  done
  tar -C "$stage" -czf "$out/$name.tar.gz" "$name"
  archives+=("$name.tar.gz")
  echo "$out/$name.tar.gz"
done

cd "$out"
if command -v sha256sum >/dev/null; then sha256sum "${archives[@]}"; else shasum -a 256 "${archives[@]}"; fi >SHA256SUMS
