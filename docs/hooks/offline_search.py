"""A MkDocs hook that saves the search index as a script, for docs/search/main.js.

A page that is opened from a folder may load a script, but may not fetch a JSON file.
"""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig


def on_post_build(config: MkDocsConfig) -> None:
    folder = Path(config.site_dir, "search")
    index = (folder / "search_index.json").read_text("utf-8")
    (folder / "index.js").write_text(f"showResults({index}.docs);", "utf-8")
