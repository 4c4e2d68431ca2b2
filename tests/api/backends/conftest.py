import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

TOY = Path(__file__).with_name("toy")


class Site:
    """A folder with the toy package installed, which only child processes see."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def edit(self, file: str, old: str, new: str) -> None:
        (path,) = self.folder.glob(file)
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def python(self, *arguments, status=0) -> str:
        paths = os.pathsep.join(filter(None, [str(self.folder), os.environ.get("PYTHONPATH")]))
        done = subprocess.run(
            [sys.executable, "-B", *arguments],
            cwd=self.folder.parent,
            env=os.environ | {"PYTHONPATH": paths},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    source = shutil.copytree(TOY, folder / "toy")
    command = [sys.executable, "-m", "build", "--no-isolation", "--wheel", "-o", folder, source]
    subprocess.run(command, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def site(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as files:
        files.extractall(tmp_path / "site")
    return Site(tmp_path / "site")
