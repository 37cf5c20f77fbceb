# shellcheck shell=bash
# The tests' Python environment.

VENV=${TF_VENV:-$ROOT/.venv}

# An environment named by TF_VENV is its owner's, and is used as it is.
ensure_venv() {
  local requirements=$ROOT/tests/requirements.txt
  if [[ -n ${TF_VENV:-} ]]; then
    [[ -x $VENV/bin/python ]] || die "TF_VENV=$VENV is not a virtual environment"
  elif ! cmp -s "$requirements" "$VENV/installed.txt" || [[ ! -x $VENV/bin/python ]]; then
    say "Installing tests/requirements.txt into .venv"
    python3 -m venv "$VENV"
    "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile -r "$requirements"
    cp "$requirements" "$VENV/installed.txt"
  fi
}

venv_python() { "$VENV/bin/python" "$@"; }
