#!/usr/bin/env bash
# Builds static release archives, and a .deb for each Linux target, into dist/.
#
#   packaging/release.sh VERSION [OS/ARCH...]
#
# It needs Go, tar and zip. DIST names another output folder.
set -euo pipefail

nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
all_targets=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64)

version=${1:-}
version=${version#v}
if [[ ! $version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$ ]]; then
	echo "usage: $0 VERSION [OS/ARCH...], with a version such as 1.2.0 or 1.2.0-rc.1" >&2
	exit 2
fi
shift
targets=("$@")
((${#targets[@]})) || targets=("${all_targets[@]}")

root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${DIST:=$root/dist}"
dist=$(cd "$DIST" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cd "$root"
umask 022

# go_for TARGET ARGS... runs the go command for a target, without cgo.
go_for() { CGO_ENABLED=0 GOOS=${1%/*} GOARCH=${1#*/} go "${@:2}"; }

# notices TARGET prints the licences of the code that is linked in.
notices() {
	{
		echo "Go $(go env GOROOT)"
		go_for "$1" list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/callsign
	} | sort -u | while read -r module dir; do
		find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) | sort | while read -r file; do
			printf '\n==== %s: %s\n\n' "$module" "${file##*/}"
			cat "$file"
		done
	done
}

for target in "${targets[@]}"; do
	os=${target%/*} arch=${target#*/}
	name=callsign_${version}_${os}_$arch
	folder=$stage/$name
	echo "building $name" >&2
	mkdir "$folder"
	go_for "$target" build -trimpath -o "$folder/" \
		-ldflags "-s -w -X $(go list -m)/internal/base/version.release=v$version" ./cmd/callsign
	cp -R ./*.md LICENSE docs packaging/callsign.yaml "$folder"
	notices "$target" >"$folder/THIRD-PARTY-NOTICES"

	if [[ $os == windows ]]; then
		rm -f "$dist/$name.zip"
		(cd "$stage" && zip -qr "$dist/$name.zip" "$name")
	else
		tar -czf "$dist/$name.tar.gz" -C "$stage" "$name"
	fi
	if [[ $os == linux ]]; then
		for shell in bash zsh fish; do
			[[ -f $stage/completion.$shell ]] ||
				CGO_ENABLED=0 go run -trimpath ./cmd/callsign completion $shell >"$stage/completion.$shell"
		done
		VERSION=$version ARCH=$arch FOLDER=$folder STAGE=$stage \
			go run $nfpm package --config packaging/nfpm.yaml --packager deb --target "$dist" >&2
	fi
done

cd "$dist"
if command -v sha256sum >/dev/null; then sum=(sha256sum); else sum=(shasum -a 256); fi
"${sum[@]}" callsign_* >SHA256SUMS
ls -1 "$dist"/*
