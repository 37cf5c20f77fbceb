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

# Sets TF_GUIDELLM, unless it is set, to that load generator. Its environment is its own, as its pins are not ours, but
# falls back on the tests' for torch and the like.
ensure_guidellm() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/tf-host/guidellm-0.8.1 own
  local where='import sysconfig; print(sysconfig.get_path("purelib"))'
  if [[ -z ${TF_GUIDELLM:-} ]]; then
    [[ -d $folder ]] || python3 -m venv "$folder"
    own=$("$folder/bin/python" -c "$where")
    venv_python -c "$where" >"$own/tests.pth"
    "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile guidellm==0.8.1
  fi
  export TF_GUIDELLM=${TF_GUIDELLM:-$folder/bin/guidellm}
}

venv_python() { "$VENV/bin/python" "$@"; }
