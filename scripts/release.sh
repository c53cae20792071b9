#!/usr/bin/env bash
# Builds the release archives, each with the tutti command and the manual, and
# their checksums. Those for Linux also carry libtutti.so, which needs a C compiler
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

# compiler_for ARCH
compiler_for() {
  case $(go env GOHOSTOS)/$1 in
  "linux/$(go env GOHOSTARCH)") echo "${CC:-cc}" ;;
  */amd64) echo x86_64-linux-gnu-gcc ;;
  */arm64) echo aarch64-linux-gnu-gcc ;;
  *) echo "$1-linux-gnu-gcc" ;;
  esac
}

archives=()
for system; do
  name=tutti-${version//\//-}-${system/\//-}
  mkdir "$stage/$name"
  CGO_ENABLED=0 GOOS=${system%/*} GOARCH=${system#*/} go build -ldflags='-s -w' -trimpath -o "$stage/$name/" ./cmd/tutti
  if [[ $system == linux/* ]]; then
    CGO_ENABLED=1 GOOS=linux GOARCH=${system#*/} CC=$(compiler_for "${system#*/}") \
      go build -buildmode=c-shared -ldflags='-s -w' -trimpath -o "$stage/$name/libtutti.so" ./cmd/libtutti
    rm -f "$stage/$name/libtutti.h"
  fi
  for file in README.md LICENSE docs; do
    [[ ! -e $file ]] || cp -R "$file" "$stage/$name/"
  done
  tar -C "$stage" -czf "$out/$name.tar.gz" "$name"
  archives+=("$name.tar.gz")
  echo "$out/$name.tar.gz"
done

cd "$out"
if command -v sha256sum >/dev/null; then sha256sum "${archives[@]}"; else shasum -a 256 "${archives[@]}"; fi >SHA256SUMS
