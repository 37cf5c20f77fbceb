# shellcheck shell=bash
# Messages and CMake builds. Expects ROOT, the checkout's absolute path, and never changes directory.

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

has() { command -v "$1" >/dev/null; }

# As many jobs as there are cores, or as fit in memory at 1.5 GiB a compiler.
job_count() {
  local jobs kib limit
  if [[ -n ${CMAKE_BUILD_PARALLEL_LEVEL:-} ]]; then
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  jobs=$(nproc)
  kib=$(sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p' /proc/meminfo)
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit / 1024 < kib)); then kib=$((limit / 1024)); fi
  if ((kib / 1572864 < jobs)); then jobs=$((kib / 1572864)); fi
  echo $((jobs > 0 ? jobs : 1))
}

# With paths hashed relative to the build folder, ccache serves other clones and other build folders.
export CCACHE_BASEDIR=$ROOT CCACHE_NOHASHDIR=1

# configure FOLDER [CMAKE_OPTION]...
configure() {
  local folder=$ROOT/$1 werror=OFF
  shift
  if [[ ${CI:-} == true ]]; then werror=ON; fi
  local options=(-G Ninja "-DTF_WERROR=$werror" "$@") fresh=()
  # CMake cannot change a folder's compiler or generator, and would keep options that are no longer given.
  if [[ $(cat "$folder/configured-with" 2>/dev/null) != "$ROOT ${options[*]}" ]]; then fresh=(--fresh); fi
  cmake "${fresh[@]}" -S "$ROOT" -B "$folder" --log-level=WARNING "${options[@]}" >&2
  echo "$ROOT ${options[*]}" >"$folder/configured-with"
}

# build FOLDER [TARGET]...
build() {
  local folder=$ROOT/$1
  shift
  ninja -C "$folder" -j "$(job_count)" "$@" >&2
}

# plugins_in FOLDER PATTERN: the plugins that FOLDER builds in the sub-folders that match, one a line.
plugins_in() { ninja -C "$ROOT/$1" -t targets all | sed -En "s,^(($2)/[^/:]+\.so):.*,\1,p"; }

# build_product FOLDER: tf-host, tf-check, the plugins and the example plugins, and nothing else.
build_product() {
  local plugins
  mapfile -t plugins < <(plugins_in "$1" 'plugins|examples')
  build "$1" tf-host tf-check "${plugins[@]}"
}
