"""A MkDocs hook that makes pages of the README and of the other files that lie outside docs/.

Links are written as they work in the repository, and are changed here to suit the site.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
# Each file's path in the repository, and its page in the site.
PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "LICENSE": "licence.md",
    "CITATION.cff": "citation.md",
    "src/taxasieve/networks/sievenet/MODEL_CARD.md": "model-card.md",
}
_SOURCES = {page: source for source, page in PAGES.items()}
# The path of a relative link, without its anchor.
_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for source, page in PAGES.items():
        text = (ROOT / source).read_text("utf-8")
        if not source.endswith(".md"):
            text = f"# {source}\n\n```text\n{text}```\n"
        files.append(File.generated(config, page, content=text))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    name = page.file.src_uri
    folder = posixpath.dirname(_SOURCES.get(name, f"docs/{name}"))

    def in_site(link: re.Match[str]) -> str:
        source = posixpath.normpath(posixpath.join(folder, link[0]))
        target = PAGES.get(source, source.removeprefix("docs/"))
        return "../" * name.count("/") + target

    return _LINK.sub(in_site, markdown)
