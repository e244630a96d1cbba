"""The `.adc` file of a bin: one line for each region of interest (ROI) or empty trigger."""

import polars as pl

# Columns go by position, since headers spell their names in several ways.
_OLD_BOX = {"trigger": 0, "x": 9, "y": 10, "width": 11, "height": 12, "start": 13}
_NEW_BOX = {"trigger": 0, "x": 13, "y": 14, "width": 15, "height": 16, "start": 17}
_OLD_CLOCKS = {"opened": 7, "grabbed": 8}
_NEW_CLOCKS = {"clock": 1, "run": 22, "inhibit": 23}
_LARGEST_SIDE = 8000
_MIN_OVERLAP = 2


def parse_adc(text: str, old_style: bool) -> pl.DataFrame:
    """One row a line: `roi` (the line number, from 1), its box, its clocks and `malformed`.

    A malformed line keeps its row and its number, so that it is reported and shifts no other ROI.
    """
    box, clocks = (_OLD_BOX, _OLD_CLOCKS) if old_style else (_NEW_BOX, _NEW_CLOCKS)
    text = text.rstrip()
    lines = pl.Series("line", text.split("\n") if text else [], pl.String)
    cells = lines.str.strip_chars().str.strip_chars_end(",").str.split(",").to_frame()

    def number(position: int) -> pl.Expr:
        cell = pl.col("line").list.get(position, null_on_oob=True).str.strip_chars()
        value = cell.cast(pl.Float64, strict=False)
        return pl.when(value.is_finite()).then(value)

    table = cells.with_row_index("roi", offset=1).select(
        "roi",
        cells=pl.col("line").list.len(),
        **{name: number(at).cast(pl.Int64, strict=False) for name, at in box.items()},
        **{name: number(at) for name, at in clocks.items()},
    )
    # A line that lost or gained a cell can still parse, with every value in the wrong column.
    sound = (
        (pl.col("cells") == pl.col("cells").mode().max())
        & pl.all_horizontal(pl.col(*box).is_not_null())
        & pl.all_horizontal(pl.col("width", "height").is_between(0, _LARGEST_SIDE))
        & ((pl.col("start") >= 0) | (pl.col("width") * pl.col("height") == 0))
    )
    return table.with_columns(malformed=~sound.fill_null(False)).drop("cells")


def image_rows(adc: pl.DataFrame, stitch: bool) -> pl.DataFrame:
    """One row an image: `roi`, `end` (one past its last byte) and `member`.

    `member` is `start,width,height,x,y` for each piece, joined by `;`. With `stitch`, a piece that
    overlaps the one before it on the same trigger joins that image and gives up its number.
    """
    area = pl.col("width") * pl.col("height")
    pieces = adc.filter(~pl.col("malformed") & (area > 0)).with_columns(
        member=pl.concat_str("start", "width", "height", "x", "y", separator=","),
        end=pl.col("start") + area,
    )
    if not stitch:
        return pieces.select("roi", "end", "member")
    joins = pl.col("trigger") == pl.col("trigger").shift()
    for low, size in ((pl.col("x"), pl.col("width")), (pl.col("y"), pl.col("height"))):
        joins &= low.shift() < low + size - _MIN_OVERLAP
        joins &= (low + size).shift() > low + _MIN_OVERLAP
    images = pieces.group_by(image=(~joins.fill_null(False)).cum_sum(), maintain_order=True)
    merged = images.agg(pl.col("roi").first(), pl.col("end").max(), pl.col("member").str.join(";"))
    return merged.drop("image")
