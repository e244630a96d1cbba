"""How often `contrast` finds a difference where there is none, and finds one that there is.

    python -m benchmarks.assessment.contrasts [--dev]

Each trial draws five samples a side from one uneven mix, with Poisson counts that scatter by a
further 20%. On the second side one common taxon has three times as many. No other has changed, so a
verdict of higher or lower on any other is false. Under drift, the second side's images are blurred
and paler, or in a series they are from a later time. The individuals of each pool are classified
once, and their records are dealt out to the samples.
"""

import logging
import shutil
import sys

import cv2
import numpy as np
import polars as pl

import taxasieve
from benchmarks import harness
from benchmarks.assessment.communities import DEV, REPORTED, SIZE
from taxasieve.store.items import Dataset
from taxasieve.store.record import write_part
from taxasieve.store.results import open_results

REPLICATES, TRIALS, CHECKS, _PATCHY, _COMMON = 5, 20, 300, 0.2, (0.08, 0.15)
FOUND = pl.col("verdict").is_in(["higher", "lower"])


def blurred(community, rows):
    (folder := community.folder / "blurred-images").mkdir(exist_ok=True)
    paths = [str(folder / f"{number}.png") for number in range(len(rows))]
    for image, path in zip(rows["image"], paths, strict=True):
        if not (folder / "done").exists():
            pixels = cv2.imread(image)
            soft = cv2.GaussianBlur(pixels, (0, 0), max(pixels.shape) / 150)
            cv2.imwrite(path, (0.8 * soft + 0.2 * np.median(pixels, (0, 1))).astype(np.uint8))
    (folder / "done").touch()
    single = (rows["specimen"] == rows["image"]).all()
    return rows.with_columns(image=pl.Series(paths)).with_columns(
        specimen="image" if single else "specimen"
    )


def records(community, name, rows):
    """The results of some rows, and their records with the `truth`, by individual."""
    out, truth = community.predicted(name, rows.with_columns(sample=pl.lit("all")))
    results = open_results(out)
    table = results.scan().collect().join(truth.select("id", truth="label", who="specimen"), "id")
    return results, table


def dealt(results, pools, means, rng, folder):
    """Write a results folder. `means` has each side's mean counts. Returns labels and samples."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(results.folder, folder, ignore=shutil.ignore_patterns("parts", "*.csv", ".*"))
    samples, labels = [], {}
    for side, pool, mean in zip(("first", "second"), pools, means, strict=True):
        by_label = dict(pool.group_by("truth").agg(pl.col("who").unique().sort()).rows())
        for _ in range(len(samples), len(samples) + REPLICATES):
            name = f"s{len(samples)}"
            counts = rng.poisson(
                np.array([*mean.values()]) * rng.gamma(_PATCHY**-2, _PATCHY**2, len(mean))
            )
            who = np.concatenate(
                [rng.choice(by_label[x], n) for x, n in zip(mean, counts, strict=True)]
            )
            rows = (
                pl.DataFrame({"who": who})
                .with_row_index("copy")
                .join(pool, "who", maintain_order="left")
            )
            rows = rows.with_columns(
                pl.format("{}/{}/{}", pl.lit(name), "copy", each).alias(each)
                for each in ("id", "specimen")
            ).with_columns(sample=pl.lit(name))
            labels |= dict(rows["id", "truth"].rows())
            write_part(
                folder / "parts" / name,
                rows := rows.drop("copy", "who", "truth"),
                Dataset(rows, samples=results.samples.with_columns(sample=pl.lit(name))),
            )
            samples.append((name, side))
    results.manifest.model_copy(update={"parts": [name for name, _ in samples]}).save(folder)
    return labels, pl.DataFrame(samples, ["sample", "side"], orient="row")


def trial(community, results, pools, seed, changed):
    rng, out = np.random.default_rng(seed), community.folder / "dealt"
    sizes = [dict(each.group_by("truth").agg(pl.col("who").n_unique()).rows()) for each in pools]
    names = sorted(x for x in sizes[0] if min(sizes[0][x], sizes[1].get(x, 0)) >= 3)
    ample = [
        x for x in names if min(sizes[0][x], sizes[1][x]) >= 15 and x in results.manifest.classes
    ]
    target, mix = (
        str(rng.choice(ample)),
        dict(zip(names, rng.lognormal(0, 1.3, len(names)), strict=True)),
    )
    share, mix[target] = rng.uniform(*_COMMON), 0
    first = {x: SIZE * (1 - share) * v / sum(mix.values()) for x, v in mix.items()} | {
        target: SIZE * share
    }
    second = first | {target: first[target] * (3 if changed else 1)}
    labels, samples = dealt(results, pools, (first, second), rng, out)
    for checks in (0, CHECKS):
        if checks:
            drawn = taxasieve.audit(out, out / "checks.csv", draw=checks, seed=seed)
            taxasieve.audit(
                out, answers=drawn.select("id", label=pl.col("id").replace_strict(labels))
            )
        table = taxasieve.contrast(
            out,
            out / "c.csv",
            samples=samples,
            by="side",
            taxonomy=community.taxonomy(),
            overwrite=True,
        )
        true = pl.when(pl.col("label") == target, changed).then(3).otherwise(1)
        real = pl.col("label").is_in(names) | ((pl.col("kind") == "index") & (not changed))
        # An absent taxon has no ratio, but a verdict on it is false all the same.
        yield table.filter(
            real | (pl.col("kind") == "taxon"), pl.col("label") != "(unfamiliar)"
        ).with_columns(true=true, real=real, after=checks, trial=seed)


def summary(rows):
    none, tripled = pl.col("true") == 1, pl.col("true") == 3
    held = pl.col("true").is_between("low", pl.col("high").fill_null(float("inf")))
    figures = rows.group_by("after", maintain_order=True).agg(
        comparisons=none.sum(),
        false=FOUND.filter(none).mean(),
        interval_excludes_1=(~held).filter(none).mean(),
        trials_with_a_false=pl.col("trial").filter(none & FOUND).n_unique()
        / pl.col("trial").n_unique(),
        threefold_found=(pl.col("verdict") == "higher").filter(tripled).mean(),
        threefold_held=held.filter(tripled).mean(),
        checks_advised=pl.col("checks").filter(tripled).median(),
    )
    return figures.with_columns(pl.col(pl.Float64).round(3)).rows_by_key(
        "after", named=True, unique=True
    )


def measured(community, trials):
    rows = community.pool()
    results, plain = records(community, "whole", rows)
    if "time" in rows and community.name != "zoolake-dev" and community.name != "zoolake":
        later = pl.col("time") > rows["time"].sort()[len(rows) // 2]
        late = plain["who"].is_in(rows.filter(later)["specimen"].implode())
        cases = {"later": (plain.filter(~late), plain.filter(late))}
    else:
        cases = {
            "alike": (plain, plain),
            "blurred": (plain, records(community, "blurred", blurred(community, rows))[1]),
        }
    return {
        name: summary(
            pl.concat(
                table
                for seed in range(trials + trials // 4)
                for table in trial(community, results, pools, seed, seed < trials)
            )
        )
        for name, pools in cases.items()
    }


if __name__ == "__main__":
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    every, trials = (DEV[1:4], TRIALS // 2) if "--dev" in sys.argv else (REPORTED, TRIALS)
    chosen = [each for each in every if each.name in sys.argv] or every
    harness.publish("assessment-contrasts", {each.name: measured(each, trials) for each in chosen})
