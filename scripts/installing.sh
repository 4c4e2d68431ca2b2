# How the other scripts put packages into .toolchains/, without root. They source this, and their
# first argument is the interpreter that will run the tests.

python=$1
root=$(cd "$(dirname "$0")/.." && pwd)/.toolchains

fail() {
    echo "$@" >&2
    exit 1
}

# install FOLDER INSTALLER PACKAGE...: does nothing if the folder already holds just these.
install() {
    prefix=$root/$1 installer=$2
    shift 2
    stamp="$prefix $*"
    case $installer in *pypi) stamp="$stamp $("$python" --version)" ;; esac
    [ "$(cat "$prefix/.installed" 2>/dev/null)" = "$stamp" ] && return
    echo "Installing $*"
    rm -rf "$prefix"
    "$installer" "$prefix" "$@"
    echo "$stamp" >"$prefix/.installed"
}

from_conda_forge() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        fail "The vendors' compilers come from conda-forge: install micromamba, mamba or conda," \
            "put it on the PATH, and run \`make toolchains\` again."
    "$conda" create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# Dependencies are named one by one, so that none hides a package of the virtual environment.
from_pypi() {
    "$python" -m pip install --quiet --no-deps --target "$@"
}

# With whatever they need, so the tests put the folder last on their path.
whole_from_pypi() {
    "$python" -m pip install --quiet --no-compile --no-warn-conflicts --target "$@"
}

# Unpacks packages, and whatever they need that the system lacks. apt keeps its state in the prefix.
from_debian() {
    prefix=$1
    shift
    mkdir -p "$prefix/apt/lists/partial" "$prefix/apt/archives/partial"
    private_apt update
    private_apt install --yes --download-only --reinstall --no-install-recommends "$@"
    for package in "$prefix"/apt/archives/*.deb; do
        dpkg-deb --extract "$package" "$prefix"
    done
    rm -rf "$prefix/apt"
}

private_apt() {
    apt-get -qq -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" \
        -o Dir::State::Lists="$prefix/apt/lists" -o Dir::Cache="$prefix/apt" "$@"
}
