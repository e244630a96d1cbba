"""Serves the review page, and keeps its results in step with corrections to frames."""

from pathlib import Path

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import StrPath
from taxasieve.formats.tables.origins import Table
from taxasieve.reviewing.server.serving import serve
from taxasieve.store.results import open_results
from taxasieve.store.review.reviewed import is_run


def review(
    results: StrPath,
    *,
    port: int | None = None,
    browser: bool = True,
    reviewer: str | None = None,
    samples: Table | None = None,
) -> None:
    """Serve the page in which predictions are checked and corrected, until interrupted.

    The address that it logs holds the page's key, which stays the same for this user and folder.

    Args:
        results: The folder that `predict` or `explore` wrote, or a training run.
        port: The port to listen on. Default: 8765, or any free port if that is taken.
        browser: Open the page in your browser.
        reviewer: The name saved with your decisions. Default: your login name.
        samples: A table with each sample's site and time, for choosing the pool of an audit.
    """
    serve(Path(results), port, browser, reviewer, samples, read_again)


def read_again(folder: Path) -> None:
    """Repeat the `predict` or the `explore` that wrote a folder, which reads only what changed."""
    # These take a while to load, and most reviews never need them.
    from taxasieve.api.explore import explore
    from taxasieve.api.predict import predict

    manifest = (results := open_results(folder)).manifest
    if is_run(results):
        raise TaxasieveError("These are the images of a training run. Train again to use it.")
    with progress.hidden():
        if manifest.kind == "exploration":
            explore(manifest.inputs, folder, **manifest.naming)
            return
        for shard in range(1, manifest.shards + 1):
            given, place = (manifest.model_path, manifest.inputs), f"{shard}/{manifest.shards}"
            predict(*given, folder, embed=manifest.embedded, shard=place, **manifest.naming)
