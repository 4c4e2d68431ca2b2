#!/bin/sh
# Runs the conformance suite on the `cpu` of an ARM64 Python under qemu, without root.
# Usage: scripts/test-arm.sh PYTHON [OPTION...], with the options of `polykern conformance`.
set -eu

. "$(dirname "$0")/installing.sh"
shift
cd "$root/.."

[ "$(uname -sm)" = "Linux x86_64" ] && grep -qx ID=debian /etc/os-release ||
    fail "This unpacks Debian's cross-compiler, so it needs Debian on x86-64." \
        "On an ARM64 machine, run \`polykern conformance cpu\`."

# With all that they need, since nothing of this system serves them.
from_debian_arm64() (
    mkdir -p "$1"
    export APT_CONFIG="$1/apt.conf"
    cat >"$APT_CONFIG" <<END
APT::Architecture "arm64";
APT::Architectures "arm64";
Dir::State::status "/dev/null";
END
    from_debian "$@"
)

install arm/tools from_debian qemu-user-static gcc-aarch64-linux-gnu libc6-dev-arm64-cross
install arm/system from_debian_arm64 python3 libstdc++6
arm=$root/arm
version=$(readlink "$arm/system/usr/bin/python3")
dependencies=$("$python" -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"])')
install arm/python whole_from_pypi --python-version "${version#python}" --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 $dependencies

# The compiler runs natively, so it cannot ask what the emulated processor is.
cat >"$arm/cc" <<END
#!/bin/sh
for option; do
    shift
    [ "\$option" = -mcpu=native ] && option=-mcpu=neoverse-n1
    set -- "\$@" "\$option"
done
export LD_LIBRARY_PATH="$arm/tools/usr/lib/x86_64-linux-gnu"
exec "$arm/tools/usr/bin/aarch64-linux-gnu-gcc" --sysroot="$arm/tools" "\$@"
END
chmod +x "$arm/cc"

cache=$(mktemp -d)
trap 'rm -rf "$cache"' EXIT
CC=$arm/cc PYTHONPATH=$arm/python POLYKERN_CACHE_DIR=$cache \
    "$arm/tools/usr/bin/qemu-aarch64-static" -cpu neoverse-n1 -L "$arm/system" \
    "$arm/system/usr/bin/python3" -s -m polykern conformance cpu "$@"
