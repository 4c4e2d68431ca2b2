"""The demo, and the code in the README, do what they say."""

import re
import subprocess
import sys

from PIL import Image

from tests.helpers import ROOT


def run_python(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_heat(tmp_path):
    output = run_python(ROOT / "examples/heat.py", "--size=301", "--steps=7", cwd=tmp_path)
    assert "The results agree" in output
    with Image.open(tmp_path / "out/heat.png") as picture:
        assert picture.size == (301, 301)
        assert len(picture.getcolors(301 * 301)) > 100  # the two first temperatures have blended
    sources = list(tmp_path.glob("out/heat_step.*"))
    assert len(sources) == 6
    assert all("One explicit step" in path.read_text() for path in sources)


def test_readme_program_prints_the_cuda_below_it(tmp_path):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    blocks = dict(reversed(re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", readme)))
    (tmp_path / "saxpy.py").write_text(blocks["python"])
    assert run_python("saxpy.py", cwd=tmp_path).strip() == blocks["cuda"].strip()


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    broken = [
        (page.name, link)
        for page in pages
        for link in re.findall(
            r"\]\(([\w./-]+)(?:#[\w-]+)?\)", re.sub("(?s)`+.*?`+", "", page.read_text("utf-8"))
        )
        if not (page.parent / link).exists()
    ]
    assert broken == []
