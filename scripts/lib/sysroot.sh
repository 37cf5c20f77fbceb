# shellcheck shell=bash
# A private folder of the distribution's arm64 libraries, to cross-compile against. Unlike multiarch it needs no
# root and cannot disturb the packages of the machine itself.

SYSROOT=${XDG_CACHE_HOME:-$HOME/.cache}/tf-host/sysroot-arm64-$(os_field VERSION_CODENAME)

# download_arm64 FOLDER PACKAGE...: the packages and all they depend on, into FOLDER/archives.
download_arm64() {
  local state=$1
  shift
  mkdir -p "$state"/{lists,archives}/partial
  touch "$state/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o "APT::Sandbox::User=$(id -un)" -o "Dir::State=$state" -o "Dir::State::status=$state/status"
    -o "Dir::Cache=$state")
  if [[ $(os_field ID) == ubuntu ]]; then
    # Ubuntu keeps arm64 apart from its main archive.
    echo "deb [signed-by=/usr/share/keyrings/ubuntu-archive-keyring.gpg] http://ports.ubuntu.com/ubuntu-ports" \
      "$(os_field VERSION_CODENAME) main universe" >"$state/sources.list"
    apt+=(-o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/dev/null)
  fi
  "${apt[@]}" update || say "Not every package list could be updated; trying with what there is."
  "${apt[@]}" install -y --download-only --no-install-recommends "$@"
}

ensure_sysroot() {
  local need package link packages=(libc6-dev libstdc++6)
  for need in $(library_needs); do packages+=("${need%%=*}"); done
  if [[ $(cat "$SYSROOT/packages" 2>/dev/null) == "${packages[*]}" ]]; then return; fi

  say "Unpacking arm64 libraries into $SYSROOT"
  rm -rf "$SYSROOT"
  mkdir -p "$SYSROOT/usr/lib"
  ln -s usr/lib "$SYSROOT/lib"
  download_arm64 "$SYSROOT/apt" "${packages[@]}"
  for package in "$SYSROOT"/apt/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$SYSROOT"
  done
  rm -rf "${SYSROOT:?}/apt"
  # An absolute link would lead out of the sysroot, to this machine's libraries.
  while IFS= read -r link; do
    ln -sfn "$SYSROOT$(readlink "$link")" "$link"
  done < <(find "$SYSROOT/usr/lib" -type l -lname '/*' ! -lname "$SYSROOT/*")
  echo "${packages[*]}" >"$SYSROOT/packages"
}
