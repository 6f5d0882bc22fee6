"""The `python` blocks of each page run top to bottom, and its links lead somewhere."""

import re
import runpy
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def program_in(text):
    """The blocks at their own line numbers, so that a failure points at the page."""
    program = ""
    for block in BLOCK.finditer(text):
        program += "\n" * (text.count("\n", 0, block.start(2)) - program.count("\n")) + textwrap.dedent(block[2])
    return program


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if BLOCK.search(text)])
def test_the_python_blocks_run(page, tmp_path, monkeypatch, require_mpi):
    require_mpi(program_in(PAGES[page]))
    monkeypatch.chdir(tmp_path)
    file = tmp_path / f"{Path(page).name}.py"  # the notation reads its source from a file
    file.write_text(program_in(PAGES[page]), encoding="utf-8")
    runpy.run_path(str(file), run_name="__main__")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", PAGES[page])
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
