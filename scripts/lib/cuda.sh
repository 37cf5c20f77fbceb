# shellcheck shell=bash
# Which cards are here, and which CUDA toolkit can build for them.

# The cards that the CUDA target supports, as CMake's list: "89;90a". Empty with none.
card_architectures() {
  local capability sm list=
  for capability in $(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | sort -un); do
    [[ $capability =~ ^[0-9]+\.[0-9]$ ]] || continue
    sm=${capability/./}
    if ((sm < 80)); then
      say "Leaving out a GPU of compute capability $capability: the CUDA target needs 8.0 or later."
      continue
    fi
    # Hopper's own instructions exist only in sm_90a.
    if ((sm == 90)); then sm=90a; fi
    list+=${list:+;}$sm
  done
  echo "$list"
}

# The newest CUDA that the driver runs, such as 13.0. Empty with no driver. Those from 610 say "CUDA UMD Version".
driver_cuda_version() { nvidia-smi 2>/dev/null | sed -En 's/.*CUDA (UMD )?Version *: *([0-9][0-9.]*).*/\2/p' || true; }

# oldest_toolkit_for ARCHITECTURES
oldest_toolkit_for() {
  case ";$1;" in
    *";110;"*) echo 13.0 ;;
    *";103;"* | *";121;"*) echo 12.9 ;;
    *) echo 12.8 ;;
  esac
}

# nvcc_serves NVCC ARCHITECTURES
nvcc_serves() {
  local version driver known sm
  version=$("$1" --version | sed -n 's/.*release \([0-9]*\.[0-9]*\).*/\1/p')
  printf '%s\n' "$(oldest_toolkit_for "$2")" "$version" | sort -CV || return 1
  # A driver runs every toolkit of its own major version, and none of a later one.
  driver=$(driver_cuda_version)
  if [[ -n $driver ]] && ((${version%%.*} > ${driver%%.*})); then return 1; fi
  known=$("$1" --list-gpu-code)
  for sm in ${2//;/ }; do
    grep -qx "sm_${sm%a}" <<<"$known" || return 1
  done
}

# find_nvcc ARCHITECTURES: the first nvcc that serves them all. Empty with none.
find_nvcc() {
  local nvcc
  for nvcc in "$(command -v nvcc)" "${CUDA_HOME:+$CUDA_HOME/bin/nvcc}" "${TF_CUDA_PREFIX:-/usr/local}"/cuda*/bin/nvcc; do
    if [[ -x $nvcc ]] && nvcc_serves "$nvcc" "$1"; then
      echo "$nvcc"
      return
    fi
  done
}

# toolkit_advice ARCHITECTURES
toolkit_advice() {
  local oldest driver
  oldest=$(oldest_toolkit_for "$1")
  driver=$(driver_cuda_version)
  echo "No CUDA toolkit for sm_${1//;/, sm_} was found on PATH, in CUDA_HOME or in /usr/local/cuda*."
  echo "Install NVIDIA's CUDA Toolkit $oldest or later (package cuda-toolkit-${oldest/./-} in NVIDIA's repository):"
  echo "  https://developer.nvidia.com/cuda-downloads"
  if [[ -n $driver ]]; then echo "The driver runs CUDA up to ${driver%%.*}.x; a later toolkit needs a later driver."; fi
}

# configure_cuda FOLDER NVCC ARCHITECTURES [CMAKE_OPTION]...
configure_cuda() { configure "$1" -DTF_CUDA=ON "-DCMAKE_CUDA_COMPILER=$2" "-DTF_CUDA_ARCHITECTURES=$3" "${@:4}"; }
