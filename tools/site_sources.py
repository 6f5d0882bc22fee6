"""A MkDocs hook. The pages link to files of the repository outside docs/, so the site gets a page for each of those."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
PICTURES = (".png", ".gif", ".jpg", ".svg")
OUTWARD = re.compile(r"\]\(\.\./([^)#\s]+)(#[^)\s]*)?\)")


def address_of(target: str) -> str:
    """MkDocs leaves out names that start with a dot."""
    address = "source/" + re.sub(r"(^|/)\.", r"\1", target.rstrip("/"))
    return address if target.endswith(PICTURES) else f"{address}.md"


def listing(target: Path) -> str:
    """A file's text, or that of each file in a folder."""
    sections = []
    for path in sorted(target.iterdir()) if target.is_dir() else [target]:
        if path.is_file() and not path.name.endswith(PICTURES):
            text = path.read_text(encoding="utf-8", errors="replace")
            sections.append(f"# `{path.relative_to(ROOT)}`\n\n`````{path.suffix[1:]}\n{text}\n`````\n")
    return "\n".join(sections) or f"# `{target.relative_to(ROOT)}`\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    targets = {link[1] for page in files.documentation_pages() for link in OUTWARD.finditer(page.content_string)}
    for address, target in {address_of(target): ROOT / target for target in sorted(targets)}.items():
        if target.exists():  # else MkDocs reports the link
            content = target.read_bytes() if address.endswith(PICTURES) else listing(target)
            files.append(File.generated(config, address, content=content))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    if page.file.src_uri.startswith("source/"):
        return markdown
    return OUTWARD.sub(lambda link: f"]({address_of(link[1])})", markdown)
