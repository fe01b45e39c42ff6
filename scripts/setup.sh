# Sourced with $root set and $extras empty or like "[dev]". Makes .venv, and installs again when pyproject.toml changes.
bin="$root/.venv/bin"
stamp="$root/.venv/installed$extras"

# Prints a version such as 3.11, or nothing if that is no working Python.
version_of() {
    "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null || true
}

is_supported() {
    [ "${1%.*}" = "${oldest%.*}" ] && [ "${1#*.}" -ge "${oldest#*.}" ]
}

make_venv() {
    python="${PYTHON:-python3}"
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
    "$bin/python" -m pip install --quiet --editable "$root$extras" >&2
    cp "$root/pyproject.toml" "$stamp"
fi
