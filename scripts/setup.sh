# Sourced with $root set and $extras empty or like "[dev]". Makes .venv, and installs again when pyproject.toml changes.
bin="$root/.venv/bin"
stamp="$root/.venv/installed$extras"
# pip would spend a minute compiling modules that are never imported. Python caches those that are.
unset PYTHONDONTWRITEBYTECODE

# Prints a version such as 3.14, or nothing if that is no working Python.
version_of() {
    "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null || true
}

is_supported() {
    [ "${1%.*}" = "${oldest%.*}" ] && [ "${1#*.}" -ge "${oldest#*.}" ]
}

make_venv() {
    # ONNX Runtime and the pinned PyTorch, which the tests need, have no build for a Python newer than this one.
    preferred="python$(cat "$root/.python-version")"
    [ -n "$(version_of "$preferred")" ] || preferred=python3
    python="${PYTHON:-$preferred}"
    version=$(version_of "$python")
    if ! is_supported "$version"; then
        echo "thinned needs Python $oldest or newer, but $python is ${version:-not found or broken}." >&2
        echo "Name another, as in: PYTHON=python$oldest $0" >&2
        exit 1
    fi
    "$python" -m venv --clear "$root/.venv"
}

oldest=$(sed -n 's/^requires-python = ">=\([0-9.]*\).*/\1/p' "$root/pyproject.toml")
if [ -n "${PYTHON:-}" ] && [ "$(version_of "$PYTHON")" != "$(version_of "$bin/python")" ]; then
    make_venv
fi
if [ ! -x "$bin/python" ] || ! cmp -s "$root/pyproject.toml" "$stamp"; then
    if [ ! -x "$bin/pip" ] || ! is_supported "$(version_of "$bin/python")"; then
        make_venv
    fi
    echo "Installing thinned into $root/.venv" >&2
    "$bin/python" -m pip install --quiet --no-compile --editable "$root$extras" >&2
    cp "$root/pyproject.toml" "$stamp"
fi
