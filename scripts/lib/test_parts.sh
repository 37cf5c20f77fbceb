# shellcheck shell=bash
# The parts of scripts/test that build and run things. Each runs in a subshell, in ROOT, and stops at its first failure.

SKIPPED=77
QUICK="not hub and not slow and not package and not browser and not soak"
CPU_TESTS="not gpu and not nvcc and $QUICK"

skip() {
  say "Skipped: $*"
  exit "$SKIPPED"
}

run_ctest() { ctest --test-dir "$1" --parallel "$(job_count)" --output-on-failure --no-tests=error --progress; }

# run_pytest FOLDER MARKERS [PYTEST_OPTION]...
run_pytest() { TF_BUILD_DIR=$ROOT/$1 venv_python -m pytest -q -m "${@:2}"; }

# expect_greeting COMMAND...: the tf-host that COMMAND starts answers from the bundled model.
expect_greeting() {
  local reply
  reply=$("$@" chat --model models/demo "Hello! Who are you?" </dev/null)
  say "$reply"
  [[ $reply == *"demo model"* ]] || die "that is not the bundled model's greeting"
}

# check_plugin FOLDER PLUGIN [OPTION]...
check_plugin() {
  say "tf-check $1/$2 ${*:3}"
  "$1/bin/tf-check" "$1/$2" "${@:3}" | grep -Ev '^(PASS|RED|N/A) '
}

# check_plugins FOLDER [OPTION]...: tf-check on each plugin and example plugin.
check_plugins() {
  local plugin failed=0
  for plugin in $(plugins_in "$1" 'plugins|examples'); do
    check_plugin "$1" "$plugin" "${@:2}" || failed=1
  done
  return "$failed"
}

# Configures build-cuda for the cards here, or for Hopper with none. Does nothing without a toolkit.
configure_cuda_tests() {
  local cards
  cards=$(card_architectures)
  architectures=${cards:-90a}
  nvcc=$(find_nvcc "$architectures")
  if [[ -n $nvcc ]]; then configure_cuda build-cuda "$nvcc" "$architectures"; fi
}

part_cpu() {
  configure build-cpu
  build build-cpu
  run_ctest build-cpu
  check_plugins build-cpu --small
  run_pytest build-cpu "$CPU_TESTS"
}

part_cuda() {
  configure_cuda_tests
  [[ -n $nvcc ]] || skip "the CUDA build and the GPU tests. $(toolkit_advice "$architectures")"
  build build-cuda
  run_ctest build-cuda
  run_pytest build-cuda "(gpu or nvcc) and $QUICK"
  # With a GPU or without one.
  check_plugins build-cuda --small
  expect_greeting build-cuda/bin/tf-host
}

part_slow() {
  local folder=build-cuda
  configure_cuda_tests
  if [[ -z $nvcc ]]; then
    folder=build-cpu
    configure "$folder"
  fi
  build "$folder"
  ensure_templates
  ensure_guidellm
  run_pytest "$folder" "hub or slow"
}

# test_product MARKER [PYTEST_OPTION]...
test_product() {
  configure build-cpu
  build_product build-cpu
  build build-cpu scripted
  run_pytest build-cpu "$@"
}

part_browser() { test_product browser tests/host/page; }

part_soak() { test_product soak -s tests/soak; }

# The newest GCC and C++ libraries on conda-forge, over this system's C libraries. spdlog's lower bound keeps the solver
# from trading it for a newer fmt. It is built unoptimized, which takes half the time.
part_newest() {
  has micromamba || skip "it needs micromamba, to install conda-forge's compiler and Boost."
  local tools=$ROOT/build-newest/tools machine platform=64 action=create
  machine=$(uname -m)
  if [[ $machine != x86_64 ]]; then platform=$machine; fi
  if [[ -d $tools ]]; then action=update; fi
  micromamba "$action" -y -q -p "$tools" --override-channels -c conda-forge \
    "gxx_linux-$platform" libboost-devel 'spdlog>=1.17' cli11
  local compilers=$tools/bin/$machine-conda-linux-gnu system="--sysroot=/ -B/usr/lib/$machine-linux-gnu"
  "$compilers-g++" --version | sed -n 1p
  grep -h '^#define BOOST_LIB_VERSION' "$tools/include/boost/version.hpp"
  configure build-newest "-DCMAKE_C_COMPILER=$compilers-gcc" "-DCMAKE_CXX_COMPILER=$compilers-g++" \
    "-DCMAKE_C_FLAGS=$system" "-DCMAKE_CXX_FLAGS=$system" -DCMAKE_CXX_FLAGS_RELEASE= -DTF_WERROR=ON \
    "-DCMAKE_LIBRARY_ARCHITECTURE=$machine-linux-gnu" "-DBoost_ROOT=$tools" "-Dfmt_ROOT=$tools" \
    "-Dspdlog_ROOT=$tools" "-DCLI11_ROOT=$tools"
  build_product build-newest
  build build-newest scripted
  expect_greeting build-newest/bin/tf-host
  run_pytest build-newest "$CPU_TESTS" tests/host/http tests/host/api/test_{bodies,errors,routes}.py \
    tests/host/cli/test_habits.py
}

# build_all_sms [TARGET]...: these and the plugins, those of the tests included, for every served SM.
build_all_sms() {
  local served="80;86;89;90a;120;121"
  nvcc=$(find_nvcc "$served")
  [[ -n $nvcc ]] || skip "$(toolkit_advice "$served")"
  configure_cuda build-sms "$nvcc" "$served"
  mapfile -t images < <(plugins_in build-sms 'plugins|examples|tests/plugins')
  build build-sms "${images[@]}" "$@"
}

part_sms() {
  build_all_sms tf-check
  check_plugins build-sms --small
  check_plugin build-sms tests/plugins/tf_attn.so --small
}

part_census() {
  build_all_sms
  # The examples in plain C have no device code.
  mapfile -t images < <(grep -lF .nv_fatbin "${images[@]/#/build-sms/}")
  venv_python -m scripts.sass.census --nvcc "$nvcc" "${images[@]}"
}

part_aarch64() {
  [[ $(uname -m) != aarch64 ]] || skip "this machine is aarch64, so the cpu part covers it."
  ensure_sysroot
  configure build-aarch64 --toolchain "$ROOT/cmake/aarch64-linux-gnu.cmake" "-DCMAKE_SYSROOT=$SYSROOT" -DTF_TESTS=OFF
  build_product build-aarch64
  TF_WORKER_WRAPPER="qemu-aarch64 -L $SYSROOT" expect_greeting qemu-aarch64 -L "$SYSROOT" build-aarch64/bin/tf-host
}

# It clones the last commit, and builds in a temporary folder.
part_package() { venv_python -m pytest -q -m package tests/package; }
