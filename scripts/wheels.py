"""`make wheels`: gathers polykern's dependencies into wheels/, for a machine with no network.

There, `make gpu-check` and `make gpu-bench` take from it whatever that machine's Python lacks.
This module needs only the standard library.
"""

import argparse
import atexit
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "wheels"  # with a folder for each version of Python
VERSION = "{}.{}".format(*sys.version_info)


def gather(version: str, platforms: list[str]) -> Path:
    """All but NumPy, which the machine's CuPy and PyTorch were built for."""
    with tempfile.TemporaryDirectory() as downloads:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
        command += ["--disable-pip-version-check", "--python-version", version, "--dest", downloads]
        command += [f"--platform={platform}" for platform in platforms]
        if subprocess.run([*command, *_requirements()]).returncode:
            sys.exit(f"pip could not gather the wheels for Python {version}.")
        shutil.rmtree(FOLDER / version, ignore_errors=True)
        return shutil.copytree(
            downloads, FOLDER / version, ignore=shutil.ignore_patterns("numpy-*")
        )


def provide() -> None:
    """Lets this process and its children import the dependencies, or exits with what to do.

    Only the wheels of missing packages are unpacked, and only until this process ends.
    """
    wheels = [path for path in FOLDER.glob(f"{VERSION}/*.whl") if _lacks(path.name.split("-")[0])]
    if wheels:
        unpacked = tempfile.mkdtemp(prefix="polykern-wheels-")
        atexit.register(shutil.rmtree, unpacked, ignore_errors=True)
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(unpacked)
        sys.path.append(unpacked)
        os.environ["PYTHONPATH"] = os.pathsep.join(
            filter(None, [os.getenv("PYTHONPATH"), unpacked])
        )
    names = (re.split(r"[^\w.-]", requirement)[0] for requirement in _requirements())
    if missing := [*filter(_lacks, names)]:
        carry = (
            f"run `make wheels ARGS={VERSION}` on a machine with a network, and copy wheels/ here"
        )
        sys.exit(
            f"{sys.executable} lacks {', '.join(missing)}: run `pip install '.[cuda]'`, or another "
            "extra." + ("" if "numpy" in missing else f"\nOr, to install nothing, {carry}.")
        )


def _requirements() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return list(project["dependencies"])


def _lacks(package: str) -> bool:
    return not any(importlib.metadata.distributions(name=package))


def _version(text: str) -> str:
    if not re.fullmatch(r"3\.(1[1-9]|[2-9][0-9])", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a version from 3.11 on, such as 3.12")
    return text


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="make wheels", description=__doc__.partition("\n")[0])
    parser.add_argument(
        "versions", nargs="*", type=_version, help="of the other machine's Python; by default, ours"
    )
    parser.add_argument(
        "--platform",
        action="append",
        default=[],
        help="pip's name for that machine, such as manylinux_2_28_aarch64, if it is not like this",
    )
    options = parser.parse_args(arguments)
    for version in options.versions or [VERSION]:
        folder = gather(version, options.platform)
        sizes = [wheel.stat().st_size for wheel in folder.iterdir()]
        print(f"{folder}: {len(sizes)} wheels, {sum(sizes) / (1 << 20):.1f} MiB")


if __name__ == "__main__":
    main(sys.argv[1:])
