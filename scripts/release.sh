#!/usr/bin/env bash
# Builds the release archives, each with the tutti command and the manual, and
# their checksums. Those for Linux also carry libtutti.so, given a C compiler
# for that machine: cc, or one such as aarch64-linux-gnu-gcc.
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

# build_library ARCH FOLDER
build_library() {
  local compiler=${1/amd64/x86_64}-linux-gnu-gcc
  compiler=${compiler/arm64/aarch64}
  [[ $(go env GOHOSTOS)/$(go env GOHOSTARCH) != "linux/$1" ]] || compiler=${CC:-cc}
  if ! command -v "$compiler" >/dev/null; then
    echo "release.sh: $compiler is missing, so the archive for linux/$1 has no libtutti.so" >&2
    return
  fi
  CGO_ENABLED=1 GOOS=linux GOARCH=$1 CC=$compiler \
    go build -buildmode=c-shared -ldflags='-s -w' -trimpath -o "$2/libtutti.so" ./cmd/libtutti
  rm -f "$2/libtutti.h"
}

archives=()
for system; do
  name=tutti-${version//\//-}-${system/\//-}
  mkdir "$stage/$name"
  CGO_ENABLED=0 GOOS=${system%/*} GOARCH=${system#*/} go build -ldflags='-s -w' -trimpath -o "$stage/$name/" ./cmd/tutti
  [[ $system != linux/* ]] || build_library "${system#*/}" "$stage/$name"
  for file in README.md LICENSE docs; do
    [[ ! -e $file ]] || cp -R "$file" "$stage/$name/"
  done
  tar -C "$stage" -czf "$out/$name.tar.gz" "$name"
  archives+=("$name.tar.gz")
  echo "$out/$name.tar.gz"
done

cd "$out"
if command -v sha256sum >/dev/null; then sha256sum "${archives[@]}"; else shasum -a 256 "${archives[@]}"; fi >SHA256SUMS
