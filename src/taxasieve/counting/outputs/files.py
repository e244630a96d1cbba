"""The files of `count` and its kin: a table, and the companions that are named after it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.outputs import Output

AUDITS, WIDE, PAGE, DARWIN_CORE = "-audits.csv", "-wide.csv", ".html", "-dwca.zip"
SIZE_CLASSES, SPECTRUM, DRAWS = "-sizes.csv", "-spectrum.csv", "-draws.parquet"
_OF_A_COUNT = WIDE, PAGE, DARWIN_CORE, SIZE_CLASSES, SPECTRUM, DRAWS


def count_files(
    path: Path, wanted: Sequence[str], inputs: Sequence[Path], overwrite: bool
) -> AbstractContextManager[dict[str, Path]]:
    return table_files(path, "counts.csv", [AUDITS, *wanted], _OF_A_COUNT, inputs, overwrite)


@contextmanager
def table_files(
    path: Path,
    example: str,
    wanted: Sequence[str],
    others: Sequence[str],
    inputs: Sequence[object],
    overwrite: bool,
) -> Iterator[dict[str, Path]]:
    """Yield where to write the table (under "") and each companion (under its ending).

    The `others` of an earlier run are removed, since they would contradict the new table.
    """
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise TaxasieveError(f"The output is a CSV file, not '{path}'. Try -o {example}.")
    names = {end: path.stem + end for end in (*wanted, *others)}
    for own in (path, *(path.with_name(names[end]) for end in wanted)):
        if own.resolve() in {each.resolve() for each in inputs if isinstance(each, Path)}:
            raise TaxasieveError(f"{own} is one of the inputs. Choose another output.")
    output = Output(path.parent, path.name)
    output.require_free(overwrite)
    with output.replacing(overwrite) as staging:
        yield {end: staging / name for end, name in (names | {"": path.name}).items()}
        written = [name for name in names.values() if (staging / name).exists()]
    for name in names.values():
        if name in written:
            log.info(f"Wrote {output.place(name)}")
        elif path.with_name(name).exists() and not output.is_changed(name):
            log.warning(f"{path.with_name(name)} is not from this count, and may not match it.")
