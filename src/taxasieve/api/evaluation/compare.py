"""Compares classifiers on the same test items."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from taxasieve.api.arguments import several
from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import StrPath
from taxasieve.core.outputs import report_output
from taxasieve.evaluation.comparing.comparison_report import write_comparison
from taxasieve.evaluation.comparing.paired_runs import compare_runs, folder_of
from taxasieve.formats.tables.origins import Table, optional_origin, origin_of
from taxasieve.formats.tables.prediction_tables import Columns
from taxasieve.formats.tables.taxonomy_table import read_taxonomy


def compare(
    runs: Sequence[Table],
    output: StrPath,
    *,
    truth: str | None = None,
    predicted: str | None = None,
    specimen: str | None = None,
    fold: str | None = None,
    scores: str | None = None,
    taxonomy: Table | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Compare each run with the first on the same test images, and write the report.

    Args:
        runs: Folders from `train` or `evaluate`, or tables of predictions, whose columns the
            options name. The first is the reference.
        output: The folder to write the report to.
        truth: The column of true labels. Default: label.
        predicted: The column of predictions. Default: prediction, or the highest score.
        specimen: The column of specimens. Default: specimen.
        fold: The column of folds. Default: fold.
        scores: What precedes the label in the names of score columns. Default: score_.
        taxonomy: A table with a label column and one column a rank.
        seed: The seed of every random choice.
        overwrite: Replace earlier results in the output.

    Returns:
        What comparison.json holds.
    """
    if len(runs := several(runs)) < 2:
        raise TaxasieveError("Name at least two runs to compare. The first is the reference.")
    origins = [origin_of(run, f"run {number}") for number, run in enumerate(runs, 1)]
    folder = Path(output)
    if folder.resolve() in [each.resolve() for each in origins if isinstance(each, Path)]:
        raise TaxasieveError(f"{folder} is one of the runs. Choose another output.")
    (target := report_output(folder)).require_free(overwrite)
    tree = read_taxonomy(given) if (given := optional_origin(taxonomy, "taxonomy")) else None
    columns = Columns(truth, predicted, specimen, fold, scores)
    result, answers, warnings = compare_runs(origins, columns, tree, seed)
    with target.replacing(overwrite) as staging:
        return write_comparison(staging, result, answers, folder_of(origins[0]), warnings)
