# Sourced with $root set and $extras empty or like "[dev]". Makes .venv, and installs again when pyproject.toml changes.
bin="$root/.venv/bin"
stamp="$root/.venv/installed$extras"
if ! cmp -s "$root/pyproject.toml" "$stamp"; then
    echo "Installing thinned into $root/.venv" >&2
    [ -x "$bin/pip" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
    "$bin/python" -m pip install --quiet --editable "$root$extras" >&2
    cp "$root/pyproject.toml" "$stamp"
fi
