# shellcheck shell=bash
# The parts of scripts/test that read the sources.

# project_files PATTERN...: files that are committed or could be, each ended by a zero byte.
project_files() {
  local file
  git ls-files -z --cached --others --exclude-standard -- "$@" | while IFS= read -rd '' file; do
    if [[ -f $file ]]; then printf '%s\0' "$file"; fi
  done
}

c_family_files() { project_files '*.c' '*.cpp' '*.h' '*.cu' '*.cuh'; }

part_format() {
  c_family_files | xargs -0 clang-format-14 --dry-run --Werror
  venv_python -m ruff format --check --quiet
}

part_tidy() {
  local options=(--jobs "$(job_count)")
  if [[ ${CI:-} == true ]]; then options+=(--warnings-as-errors); fi
  configure build-cpu
  configure_cuda_tests
  venv_python scripts/lint/tidy.py "${options[@]}" build-cpu ${nvcc:+build-cuda}
}

part_python() {
  venv_python -m ruff check --quiet
  venv_python -m mypy
}

part_shell() {
  shellcheck --external-sources --check-sourced .ci/run scripts/run scripts/test scripts/benchmark \
    scripts/sanitize/*.sh sdk/cmake/*.sh
}

part_walls() {
  c_family_files | xargs -0 "$VENV/bin/python" scripts/lint/walls.py
  c_family_files | xargs -0 "$VENV/bin/python" scripts/lint/one_definition.py
}
