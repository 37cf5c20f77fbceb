# shellcheck shell=bash
# libFuzzer targets: every tests/fuzz/NAME.cpp, built from just the sources and libraries on its "// build:" lines.

# build_fuzzer NAME: build-fuzz/NAME/fuzzer. Targets share their objects.
build_fuzzer() {
  local source=tests/fuzz/$1.cpp word object inputs=()
  local compiler=(ccache clang++-14 -std=c++20 -O1 -gline-tables-only -I.
    "-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all)
  # Unquoted, so that a line may hold a pattern such as core/text/jinja/*.cpp.
  for word in "$source" $(sed -n 's,^// build:,,p' "$source"); do
    if [[ $word == -* ]]; then
      inputs+=("$word")
    else
      object=build-fuzz/objects/${word//\//-}.o
      "${compiler[@]}" -c "$word" -o "$object"
      inputs+=("$object")
    fi
  done
  "${compiler[@]}" "${inputs[@]}" -o "build-fuzz/$1/fuzzer"
}

# run_fuzzer NAME: goes on from the inputs that earlier runs found.
run_fuzzer() {
  local folder=build-fuzz/$1 given=tests/fuzz/$1
  local options=("-max_total_time=${TF_FUZZ_SECONDS:-60}" -timeout=10 "-artifact_prefix=$folder/" "$folder/corpus")
  if [[ -f $given.dict ]]; then options+=("-dict=$given.dict"); fi
  if [[ -d $given.seeds ]]; then options+=("$given.seeds"); fi
  if ! "$folder/fuzzer" "${options[@]}" 2>"$folder/log"; then
    tail -n 60 "$folder/log" >&2
    return 1
  fi
  say "$1: $(grep -m 1 DONE "$folder/log")"
}

part_fuzz() {
  local source name failed=0
  # shellcheck disable=SC2231 # TF_FUZZ may be a pattern.
  for source in tests/fuzz/${TF_FUZZ:-*}.cpp; do
    name=$(basename "$source" .cpp)
    mkdir -p build-fuzz/objects "build-fuzz/$name/corpus"
    build_fuzzer "$name"
    run_fuzzer "$name" || failed=1
  done
  return "$failed"
}
