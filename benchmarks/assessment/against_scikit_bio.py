"""The indices of random tables beside those of scikit-bio, which runs in a Python of its own.

python -m benchmarks.assessment.against_scikit_bio PYTHON
"""

import io
import subprocess
import sys

import numpy as np
import polars as pl

import taxasieve
from benchmarks import harness

THEIRS = """
import sys
import numpy as np
import skbio
from skbio.diversity import alpha
print("version,richness,shannon,simpson,evenness")
for row in np.loadtxt(sys.stdin, int):
    found = alpha.sobs(row), alpha.shannon(row, base=np.e), alpha.simpson(row), alpha.pielou_e(row)
    print(skbio.__version__, *found, sep=",")
"""
rng = np.random.default_rng(0)
counts = rng.poisson(rng.lognormal(rng.normal(size=(500, 1)), 2, (500, 40)))
text = "\n".join(" ".join(map(str, row)) for row in counts)
theirs = subprocess.check_output([sys.argv[1], "-c", THEIRS], input=text.encode())
theirs = pl.read_csv(io.BytesIO(theirs))
rows = [(f"s{row}", f"taxon{column}", count) for (row, column), count in np.ndenumerate(counts)]
table = pl.DataFrame(rows, ["sample", "label", "count"], orient="row")
ours = taxasieve.assess(table, harness.WORK / "assessment" / "random.csv", overwrite=True)
ours = ours.pivot("index", index="sample", values="estimate")
apart = {name: (ours[name] - theirs[name]).abs().max() for name in theirs.columns[1:]}
figures = {"scikit-bio": theirs["version"][0], "tables": len(counts), "largest differences": apart}
harness.publish("assessment-scikit-bio", figures)
