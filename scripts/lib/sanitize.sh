# shellcheck shell=bash
# The cpu part's tests under sanitizers. Clang builds these in half of GCC's time, and its UBSan can write to a file.

# configure_sanitized FOLDER FLAG...
configure_sanitized() {
  local flags=("${@:2}" -gline-tables-only -fno-omit-frame-pointer) header=$ROOT/$1/common.pch
  mkdir -p "$1"
  clang++-14 -std=c++20 -fPIC -ffp-contract=off -DFMT_SHARED "${flags[@]}" -fpch-instantiate-templates \
    -x c++-header scripts/sanitize/common.h -o "$header"
  configure "$1" -DCMAKE_C_COMPILER=clang-14 -DCMAKE_CXX_COMPILER=clang++-14 -DTF_WERROR=OFF -DTF_CCACHE=OFF \
    "-DCMAKE_C_FLAGS=${flags[*]}" "-DCMAKE_CXX_FLAGS=${flags[*]}" -DCMAKE_CXX_FLAGS_RELEASE= \
    -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld \
    "-DCMAKE_CXX_COMPILER_LAUNCHER=$ROOT/scripts/sanitize/compile.sh;$header"
}

# watch_reports FOLDER: every process from here on writes its findings to FOLDER/reports, where none is lost in a
# child's log or taken for the failure that a test expects.
watch_reports() {
  local reports=$ROOT/$1/reports
  rm -rf "$reports"
  mkdir "$reports"
  local to_files="log_path='$reports/report' log_exe_name=1"
  # Clang 14 can misread the bounds of a plugin's thread-local block, and its leak check then crashes.
  export ASAN_OPTIONS="$to_files detect_stack_use_after_return=1 intercept_tls_get_addr=0 ${ASAN_OPTIONS:-}"
  export UBSAN_OPTIONS="$to_files print_stacktrace=1 ${UBSAN_OPTIONS:-}"
  export TSAN_OPTIONS="$to_files atexit_sleep_ms=0 suppressions='$ROOT/scripts/sanitize/tsan.supp' ${TSAN_OPTIONS:-}"
}

# expect_no_reports FOLDER
expect_no_reports() {
  if [[ -z $(ls "$1/reports") ]]; then return; fi
  head -n 60 "$1"/reports/* >&2
  die "the sanitizer's reports are in $1/reports"
}

# test_in_python FOLDER SANITIZE_FLAG [PYTEST_OPTION]...: for tests that load our libraries into Python, which must then
# have the runtime too. Python never frees all that it holds, and ThreadSanitizer cannot see how PyTorch's OpenMP
# threads wait for each other.
test_in_python() {
  local library
  library=$(venv_python -c 'import sysconfig; print(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"), sep="/")')
  clang++-14 "$2" -x c scripts/sanitize/python.c -x none "$library" "-Wl,-rpath,${library%/*}" -o "$1/python"
  TF_BUILD_DIR=$ROOT/$1 OMP_NUM_THREADS=1 ASAN_OPTIONS="$ASAN_OPTIONS detect_leaks=0" \
    "$1/python" "$VENV/bin/python" -m pytest -q -m "native and $CPU_TESTS" "${@:3}"
}

# test_sanitized NAME SANITIZE_FLAG [FLAG]...: goes on past failures, since one run takes long.
test_sanitized() {
  local folder=build-$1 in_python=tests/plugins/radio failed=0
  configure_sanitized "$folder" "${@:2}"
  build "$folder"
  watch_reports "$folder"
  run_ctest "$folder" || failed=1
  check_plugins "$folder" --small || failed=1
  run_pytest "$folder" "native and $CPU_TESTS" --ignore "$in_python" || failed=1
  test_in_python "$folder" "$2" "$in_python" || failed=1
  expect_no_reports "$folder"
  return "$failed"
}

part_asan() { test_sanitized asan -fsanitize=address,undefined -fno-sanitize-recover=all; }

part_tsan() { test_sanitized tsan -fsanitize=thread; }
