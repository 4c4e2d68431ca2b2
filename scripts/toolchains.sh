#!/bin/sh
# Installs the vendors' compilers into .toolchains/, without root, and writes .toolchains/env.
# Usage: scripts/toolchains.sh PYTHON, the interpreter that will run the tests.
set -eu

. "$(dirname "$0")/installing.sh"

[ "$(uname -sm)" = "Linux x86_64" ] ||
    fail "The vendors' compilers are packaged for x86-64 Linux only. \`make test\` skips their tests."

# PoCL and hiprtc each register clang's options with libLLVM, which aborts if they share it. So
# PoCL's copy and its symbols' version get other names, of the same length.
with_own_llvm() {
    from_conda_forge "$@"
    find "$1/bin" "$1/lib" -type f -exec grep -q 'LLVM\(\.so\.\|_\)19\.1' {} \; \
        -exec sed -i 's/LLVM\(\.so\.\|_\)19\.1/PoCL\119.1/g' {} +
    mv "$1/lib/libLLVM.so.19.1" "$1/lib/libPoCL.so.19.1"
}

install cuda from_conda_forge cuda-nvrtc=13.4.92
install nvcc from_conda_forge cuda-nvcc-impl=13.0.88
install hip from_conda_forge hip-runtime-amd=6.3.3
install sycl from_conda_forge dpcpp_linux-64=2025.3.2 # with Intel's OpenCL runtime for CPUs
# polykern uses only Intel's subgroups, so PoCL runs the emulated ones.
install pocl with_own_llvm pocl-cpu=7.1 libllvm19=19.1.7
install clang from_conda_forge clang-19=19.1.7
install python from_pypi ziglang==0.15.2 pyopencl==2026.1.5 pytools==2026.1.1 siphash24==1.9 \
    cupy-cuda13x==14.2.0 cuda-bindings==13.5.1 cuda-pathfinder==1.10.2 msgpack==1.2.4 \
    nvidia-cuda-nvdisasm==13.5.76 nvidia-cuda-cuobjdump==13.5.76 nvidia-cuda-runtime==13.5.76 \
    nvidia-cuda-crt==13.5.79
install frameworks whole_from_pypi torch==2.13.0 jax==0.10.2
# It loads only on macOS, so it stays off the path. The tests read its metadata.
install pyobjc from_pypi --platform macosx_11_0_universal2 pyobjc-framework-Metal==13.1

# The prefixes have a python, a gcc and a linker of their own: only these join the PATH.
mkdir -p "$root/bin"
ln -sf ../sycl/bin/icpx ../clang/bin/clang-19 "$root/bin/"

# OpenCL's loader reads one folder of drivers.
mkdir -p "$root/opencl"
cp "$root"/sycl/etc/OpenCL/vendors/intel-ocl-cpu.icd "$root"/pocl/etc/OpenCL/vendors/pocl.icd \
    "$root/opencl/"

cat >"$root/env" <<END
# Written by \`make toolchains\`. Use it with: . .toolchains/env
export PATH="$root/bin:\$PATH"
export PYTHONPATH="$root/python\${PYTHONPATH:+:\$PYTHONPATH}"
export CUDACXX="$root/nvcc/bin/nvcc"
export CUDA_PATH="$root/cuda"
export PYOBJC_METAL_METADATA="$root/pyobjc/Metal/_metadata.py"
export POLYKERN_FRAMEWORKS="$root/frameworks"
export ROCM_PATH="$root/hip"
export OCL_ICD_VENDORS="$root/opencl"
END

# conda-forge has no Oclgrind. On a system without apt, the tests take these two from the PATH.
if command -v apt-get >/dev/null; then
    install oclgrind from_debian oclgrind
    libraries=$root/oclgrind/usr/lib/x86_64-linux-gnu
    cat >"$root/bin/oclgrind" <<END
#!/bin/sh
export LD_LIBRARY_PATH="$libraries:$root/oclgrind/usr/lib/oclgrind"
export OCLGRIND_PCH_DIR="$(echo "$libraries"/oclgrind/*)"
exec "$root/oclgrind/usr/bin/oclgrind" "\$@"
END
    # Intel's compiler for its GPUs, which needs none. It finds its disassembler in libigc-dev.
    install ocloc from_debian intel-opencl-icd libigc-dev
    cat >"$root/bin/ocloc" <<END
#!/bin/sh
export LD_LIBRARY_PATH="$root/ocloc/usr/lib/x86_64-linux-gnu"
exec "$root/ocloc/usr/bin/ocloc" "\$@"
END
    chmod +x "$root/bin/oclgrind" "$root/bin/ocloc"
fi
echo "The toolchains are ready: \`make test\` uses them, and \`. .toolchains/env\` gives them to a shell."
