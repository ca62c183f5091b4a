# shellcheck shell=bash
# What install-testbed and install-interop share. Each installer does nothing if its result is there already.

refuse() {
  echo "${0##*/}: $*" >&2
  exit 1
}

check_machine() {
  grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release ||
    refuse "the test bed needs Debian 12: use a privileged debian:12 container," \
      "or run 'go test ./...', which needs only Go and git"
  [ "$(id -u)" = 0 ] ||
    refuse "the test bed starts Docker engines of its own, so it needs root: run it with sudo"
  command -v micromamba >/dev/null ||
    refuse "micromamba is missing: see https://mamba.readthedocs.io for its one-file install"
}

background_pids=()

# Usage: in_background COMMAND...
# Lets a compile, which needs the processor, overlap with downloads, which do not.
in_background() {
  "$@" &
  background_pids+=($!)
}

# Fails if a command of in_background has failed.
wait_for_background() {
  local pid
  for pid in "${background_pids[@]}"; do wait "$pid"; done
}

# Usage: install_debian PACKAGE...
install_debian() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# Usage: unpack_debian_13 DIR PACKAGE...
# The packages are unpacked, not installed, and a private apt state leaves the system's alone.
unpack_debian_13() (
  dir=$1
  state=$(mktemp -d)
  trap 'rm -r "$state"' EXIT
  cd "$state" || exit
  mkdir -p lists/partial
  apt-get update -qq
  # shellcheck disable=SC2016 # $(REPO_URI) is apt's own placeholder
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' | sort -u | sed -n 1p)
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >trixie.list
  cat >apt.conf <<CONF
Dir::Etc::sourcelist "$state/trixie.list";
Dir::Etc::sourceparts "-";
Dir::State::lists "$state/lists";
Dir::Cache "$state";
APT::Sandbox::User "root";
CONF
  apt-get -qq -c apt.conf update
  apt-get -qq -c apt.conf download "${@:2}"
  for deb in *.deb; do dpkg-deb --extract "$deb" "$dir"; done
)

# Usage: install_conda PREFIX PACKAGE[=VERSION]...
install_conda() {
  local prefix=$1
  shift
  has_conda_packages "$prefix" "$@" && return
  rm -rf "$prefix"
  micromamba create -q -y -p "$prefix" -c conda-forge "$@"
}

has_conda_packages() {
  local prefix=$1 package
  for package in "${@:2}"; do
    compgen -G "$prefix/conda-meta/${package%%=*}-[0-9]*.json" >/dev/null || return 1
  done
}

# Usage: link_programs FROM_DIR TO_DIR PROGRAM...
link_programs() {
  local from=$1 to=$2 program
  for program in "${@:3}"; do
    [ -e "$to/$program" ] || ln -sf "$from/$program" "$to/"
  done
}

# Usage: build_go BIN_DIR MODULE@VERSION PACKAGE_DIR...
# `go install` refuses a module whose go.mod has replace lines, so this builds from a scratch module that requires it.
build_go() (
  bin=$1 module=$2
  packages=()
  for dir in "${@:3}"; do
    [ -x "$bin/${dir##*/}" ] || packages+=("${module%@*}/$dir")
  done
  [ ${#packages[@]} -gt 0 ] || exit 0

  scratch=$(mktemp -d)
  trap 'rm -r "$scratch"' EXIT
  cd "$scratch" || exit
  # Without debug information a program links sooner.
  {
    go mod init scratch &&
      go get "$module" &&
      go build -mod=mod -ldflags='-s -w' -o "$bin/" "${packages[@]}"
  } 2>log || refuse "building $module: $(cat log)"
)
