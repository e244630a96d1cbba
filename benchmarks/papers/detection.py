"""The detection study of Walker and Orenstein 2021, on zoolake's own years and new classes.

    python -m benchmarks.papers.detection

The background is learnt from 2018 and tested on the days of 2020. The 15 classes that 2018 lacks
are the novel ones. A rerun resumes.
"""

import json

from benchmarks import harness

folder = harness.WORK / "paper-detection"
harness.measure("study", "detection", harness.labels("zoolake"), "-o", folder)
harness.publish(folder.name, json.loads((folder / "study.json").read_bytes()))
