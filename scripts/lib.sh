# shellcheck shell=bash
# Shared by the scripts beside it. Standard input and output are left to the caller's command.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
export CARGO_TARGET_DIR=$root/target

fail() {
  echo "${0##*/}: $*" >&2
  exit 125
}

# PVM offers a /dev/kvm that runs only kernels built for it.
has_kvm() {
  [[ -e /dev/kvm && (! -e /sys/module/kvm_pvm || -e /sys/module/kvm_intel || -e /sys/module/kvm_amd) ]]
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo --preserve-env "$@"; fi
}

# Installs those of the named packages that are missing, and apt's lists if there are none:
# the guest's kernel is found through them.
install_packages() {
  local package missing=()
  command -v apt-get >/dev/null || fail "needs Debian or Ubuntu; elsewhere install $* and use cargo"
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  if ((${#missing[@]})) || ! compgen -G '/var/lib/apt/lists/*_Packages*' >/dev/null; then
    echo "Installing ${missing[*]:-the package lists}" >&2
    # One unreachable source fails the update, though the others may have all that is needed.
    as_root apt-get -qq update || true
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get -qq install --no-install-recommends "${missing[@]}"
  fi </dev/null >&2
}

# Installs what a build and a first run need, and the named packages.
install_build_tools() {
  command -v cargo >/dev/null || fail "cargo is not in PATH; install Rust with rustup"
  install_packages gcc libc6-dev busybox-static ca-certificates "$@"
}

# Unpacked and not installed, since the package would start a registry on every address.
unpack_registry() {
  local folder=$root/target/fixtures/registry
  [[ ! -x $folder/usr/bin/docker-registry ]] || return 0
  mkdir -p "$folder"
  (cd "$folder" && apt-get -qq -o APT::Sandbox::User=root download docker-registry &&
    dpkg -x docker-registry_*.deb . && rm docker-registry_*.deb)
}

# The kernel that the release shipped with. The default is the newest that apt lists, which can be of
# a later series: only in Debian 12's own is the virtio bus a module.
unpack_stock_kernel() (
  folder=$root/target/fixtures/stock-kernel
  [[ ! -e $folder/boot/vmlinuz ]] || return 0
  release=$(apt-cache depends linux-image-cloud-amd64 linux-image-virtual 2>/dev/null |
    sed -n 's/.*Depends: linux-image-\([0-9]\)/\1/p')
  [[ $release ]] || fail "apt lists no kernel; run 'sudo apt-get update'"
  mkdir -p "$folder"
  cd "$folder"
  apt-cache pkgnames linux- | grep -Fx "$(printf '%s\n' linux-{image,binary,modules}-"$release")" |
    xargs apt-get -qq -o APT::Sandbox::User=root download
  for package in ./*.deb; do dpkg -x "$package" .; done
  rm ./*.deb
  mv "boot/vmlinuz-$release" boot/vmlinuz
)

# pip_install FOLDER ARG...: for the distribution's Python, which the suite runs.
pip_install() {
  PIP_ROOT_USER_ACTION=ignore PIP_USER=false PIP_REQUIRE_VIRTUALENV=false \
    /usr/bin/python3 -m pip install --quiet --disable-pip-version-check --only-binary :all: \
    --target "$@" </dev/null >&2
}

# pip also compiles the bytecode, which would take minutes in the lab.
install_mcp_client() {
  local folder=$root/target/fixtures/mcp-client pins=$root/tests/suite/mcp/requirements.txt recipe
  recipe=$(/usr/bin/python3 --version && cat "$pins")
  [[ $(cat "$folder/recipe" 2>/dev/null) != "$recipe" ]] || return 0
  echo "Installing the Python MCP client in $folder" >&2
  rm -rf "$folder"
  pip_install "$folder" --no-deps --compile --requirement "$pins"
  echo "$recipe" >"$folder/recipe"
}

install_test_tools() {
  install_build_tools qemu-system-x86 curl e2fsprogs g++ gdb git iproute2 jq openssl \
    python3 python3-pip skopeo time tmux tzdata umoci util-linux
  unpack_registry
  unpack_stock_kernel
  install_mcp_client
  cargo fmt --version &>/dev/null || rustup component add rustfmt
  cargo clippy --version &>/dev/null || rustup component add clippy
}

# install_test_kernel MICROAGENT: beforehand, since neither the tests nor the lab have a network.
install_test_kernel() {
  local state=$root/target/fixtures/state
  [[ -e $state/kernels/default ]] || "$1" --state-dir "$state" kernel install
}

# For tests that run in the lab, from the checkout. The host's files are slow to reach from there.
prepare_lab() {
  export MICROAGENT_BACKEND=linux-kvm MICROAGENT_TIME_SCALE=20 MICROAGENT_TEST_STORES=$TMPDIR/stores
  mkdir "$MICROAGENT_TEST_STORES"
  cp -a target/fixtures/state/kernels "$MICROAGENT_TEST_STORES"
}

# Runs cargo-deny, which is built on first use. Optimising it would take longer than it ever runs.
cargo_deny() {
  local folder=$root/target/fixtures/cargo-deny
  env -u CARGO_TARGET_DIR cargo install --quiet --locked --debug --root "$folder" cargo-deny@0.22.3
  "$folder/bin/cargo-deny" --locked "$@"
}
