"""What a PlanktoScope or a FlowCam says of a folder of its raw frames."""

import json
from pathlib import Path
from typing import NamedTuple

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.instruments.ecotaxa.table import parse_table
from taxasieve.formats.instruments.flowcam.volume import read_camera, read_fluid, volume_notes
from taxasieve.formats.reader import read_file
from taxasieve.formats.tables.values import positive
from taxasieve.store.items import PLACE_SCHEMA, ReadOptions
from taxasieve.store.particles.folder import Stated

_METADATA, _RAW = "metadata.json", r"(?i)^rawfile_\d+\.\w+$"
_NUMBERS = ("acq_nb_frame", "acq_minimum_mesh")


class Acquisition(NamedTuple):
    stated: Stated
    pixel_um: float | None = None
    # Only this box of a frame is searched: x, y, width and height.
    region: tuple[int, int, int, int] | None = None
    # The mesh that the sample was caught on. Smaller particles are not of the sample.
    mesh_um: float | None = None


def acquisition_in(
    folder: Path, names: pl.Series, images: pl.Series
) -> tuple[Acquisition | None, pl.Series]:
    """With those of the `images` that are its frames. `names` are all the folder's files."""
    if len(raw := images.filter(images.str.contains(_RAW))):
        return _flowcam(folder, names), raw
    return _planktoscope(folder / _METADATA) if _METADATA in names else None, images


def _flowcam(folder: Path, names: pl.Series) -> Acquisition:
    contexts = names.filter(names.str.contains(r"(?i)\.ctx$"))
    run = Path(contexts[0]).stem if len(contexts) == 1 else folder.name
    context = folder / (contexts[0] if len(contexts) == 1 else f"{run}.ctx")
    fluid, camera = read_fluid(folder / f"{run}_run_summary.txt", context), read_camera(context)
    notes = volume_notes(fluid, True, f"neither {run}_run_summary.txt nor {run}.ctx gives a volume")
    stated = Stated(folder=str(folder), facts=fluid.facts(True), taken=camera.frames, notes=notes)
    return Acquisition(stated, camera.pixel_um, camera.region)


def _planktoscope(path: Path) -> Acquisition | None:
    """Its metadata are the columns of its EcoTaxa tables, and are read as one row of those."""
    try:
        stated = dict(json.loads(read_file(path, 2**22)))
    except (TaxasieveError, OSError, ValueError, TypeError):
        note = f"its {_METADATA} cannot be read, so the volume is unknown"
        return Acquisition(Stated(folder=str(path.parent), notes=[note]))
    if not any(str(name).startswith("acq_") for name in stated):
        return None
    cells = {
        str(name).lower(): " ".join(str(value).split())
        for name, value in stated.items()
        if isinstance(value, str | int | float)
    }
    cells |= {"object_id": "1", "img_file_name": "1.jpg", "acq_instrument": "PlanktoScope"}
    text = pl.DataFrame([cells]).write_csv(separator="\t")
    rows, problems = parse_table(text.encode(), _METADATA, ReadOptions())
    row = rows.with_columns(pl.col("time").dt.epoch("us")).row(0, named=True)
    facts = {name: row[name] for name in ("time", "volume_ml", "instrument", *PLACE_SCHEMA)}
    facts["volume_source"] = row["source"] if row["volume_ml"] else None
    notes = [*filter(None, [row["note"], row["position_note"]]), *problems]
    count, mesh = (
        pl.select(positive(pl.lit(cells.get(name), pl.String))).item() for name in _NUMBERS
    )
    said = Stated(folder=str(path.parent), facts=facts, taken=count and round(count), notes=notes)
    return Acquisition(said, row["pixel_um"], None, mesh)
