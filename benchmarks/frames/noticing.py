"""Which images `predict` and `train` take for whole frames. None of the single organisms should be.

python -m benchmarks.frames.noticing
"""

import polars as pl

from benchmarks import harness
from benchmarks.frames.finding import SOURCES, flow_frames, tray_boxes
from taxasieve.formats.frames.decoding import read_frame, read_header
from taxasieve.imaging.extracting.whole_frames import SMALLEST, is_whole_frame

SINGLE = ("planktonset", "zoolake", "pws-season", "benthic", "fishcam", "lifewatch-sample")


def noticed(paths):
    large = [path for path in paths if min(read_header(path)[:2]) >= SMALLEST]
    frames = [path for path in large if is_whole_frame(read_frame(path))]
    return {"images": len(paths), "large_enough": len(large), "taken_for_frames": len(frames)}


if __name__ == "__main__":
    figures = {
        name: noticed(
            [str(each) for each in harness.unpacked(name).glob("images/**/*") if each.is_file()]
        )
        for name in SINGLE
    }
    trays = tray_boxes().group_by("frame").len()
    for name, fewest, most in (("1", 1, 1), ("2 or 3", 2, 3), ("6 to 12", 4, 12)):
        own = trays.filter(pl.col("len").is_between(fewest, most))
        figures[f"trays with {name}"] = noticed(own["frame"].to_list())
    for source in SOURCES:
        figures[f"frames of {source}"] = noticed([*{*flow_frames(source, True)[1]["frame"]}])
    harness.publish("frames-noticing", figures)
