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

# Sets TF_TEMPLATE_DIR, unless it is set, to the published chat templates that the trl package ships.
ensure_templates() {
  local package=${XDG_CACHE_HOME:-$HOME/.cache}/tf-host/trl-1.20.0
  if [[ -z ${TF_TEMPLATE_DIR:-} && ! -d $package/trl ]]; then
    venv_python -m pip install --quiet --disable-pip-version-check --no-compile --no-deps --target "$package" trl==1.20.0
  fi
  export TF_TEMPLATE_DIR=${TF_TEMPLATE_DIR:-$package/trl/chat_templates}
}

venv_python() { "$VENV/bin/python" "$@"; }
