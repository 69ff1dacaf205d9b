# Shared by the scripts in this folder.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pier-dev
# As in a release. With cgo, a turn is slower: see internal/slack.
export CGO_ENABLED=${CGO_ENABLED:-0}

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }
have() { PATH=$PATH:/usr/sbin command -v "$1" >/dev/null; }

as_root=()
[[ $EUID == 0 ]] || as_root=(sudo)

# need PROGRAM:PACKAGE... installs the Debian packages whose programs are missing.
need() {
	local pair missing=()
	for pair; do
		have "${pair%:*}" || missing+=("${pair#*:}")
	done
	((${#missing[@]})) || return 0
	have apt-get || die "please install: ${missing[*]}"
	say "installing ${missing[*]}"
	"${as_root[@]}" apt-get update -qq >&2
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}
