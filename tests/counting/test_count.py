import csv
import io
import re
import shutil
import zipfile
from datetime import UTC, datetime
from xml.etree import ElementTree

import polars as pl
import pytest
from review_data import CLASSES, audit, decide, make_results

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.counting.outputs.files import count_files
from taxasieve.store.items import Dataset, make_items, make_samples
from taxasieve.store.record import part_schema, write_part
from taxasieve.store.results import VALIDATION

FIXED = "sample time label count estimate low high method volume_ml per_ml per_ml_low per_ml_high"
TAXONOMY = "label,order,genus\nBaetis,Mayfly,Baetis\nElmis,Beetle,Elmis\nLeuctra,Mayfly,Leuctra\n"


@pytest.fixture
def made(tmp_path):
    return make_results(tmp_path / "out")


@pytest.fixture
def count(tmp_path):
    """Count `out`. An option whose value has a line break is written to a file."""

    def run(*folders, **options):
        for name, value in options.items():
            if "\n" in str(value):
                options[name] = tmp_path / f"{name}.csv"
                options[name].write_text(value, encoding="utf-8")
        folders = folders or tmp_path / "out"
        return taxasieve.count(folders, tmp_path / "counts.csv", overwrite=True, **options)

    return run


def row(table, sample, label):
    return table.filter(sample=sample, label=label).row(0, named=True)


def add_empty_sample(results, name, **facts):
    nothing = pl.DataFrame(schema=part_schema(3))
    samples = make_samples({"sample": [name], **{key: [value] for key, value in facts.items()}})
    write_part(results.folder / "parts" / name, nothing, Dataset(make_items({}), samples))
    results.manifest.parts.append(name)
    results.manifest.save(results.folder)


def archive(folder):
    with zipfile.ZipFile(folder / "counts-dwca.zip") as file:
        texts = {name: file.read(name).decode() for name in file.namelist()}
    tables = {
        name[:-4]: list(csv.DictReader(io.StringIO(text), delimiter="\t", quoting=csv.QUOTE_NONE))
        for name, text in texts.items()
        if name.endswith(".txt")
    }
    return tables, texts


def test_the_command_writes_every_sample_and_taxon(made, cli, tmp_path):
    done = cli("count", tmp_path / "out", "-o", tmp_path / "counts.csv", "--wide", "count")
    assert "samples: 2, taxa: 3" in done.stdout
    table = pl.read_csv(tmp_path / "counts.csv")
    assert table.columns[:12] == FIXED.split()
    assert table["time"][0] == "2024-01-15T00:00:00Z"
    raw = made[0].scan().group_by("sample", "prediction").len().collect()
    assert sorted(table.select("sample", "label", "count").rows()) == sorted(raw.rows())
    assert table["estimate"].sum() == pytest.approx(120, abs=0.05)
    for each in table.to_dicts():
        assert each["low"] < each["estimate"] < each["high"]
        assert each["per_ml"] == pytest.approx(each["estimate"] / 2)
        assert each["per_ml_low"] < each["low"] / 2 < each["high"] / 2 < each["per_ml_high"]
    wide = pl.read_csv(tmp_path / "counts-wide.csv")
    assert wide.columns == ["sample", *CLASSES]
    assert wide.row(1) == ("s2", *table.filter(sample="s2")["count"])
    again = cli("count", tmp_path / "out", "-o", tmp_path / "counts.csv", ok=False)
    assert "--overwrite" in again.stderr


def test_seeing_nothing_is_not_a_concentration_of_zero(made, count):
    add_empty_sample(made[0], "clear", volume_ml=5.0)
    add_empty_sample(made[0], "lost", note="the analysed volume is unknown")
    table = count()
    clear, lost = row(table, "clear", "Elmis"), row(table, "lost", "Elmis")
    assert (clear["count"], clear["high"], clear["per_ml"], clear["method"]) == (0, 0, 0, "empty")
    assert clear["per_ml_high"] == pytest.approx(3.68888 / 5, rel=1e-5)  # -ln(0.025)
    assert lost["volume_ml"] is lost["per_ml"] is lost["per_ml_high"] is None
    assert lost["note"].startswith("the analysed volume is unknown; 0 to 0: the sample has no")


def test_unreadable_images_are_flagged_and_raise_the_upper_limit(tmp_path, count, caplog):
    def damage(rows):
        broken = (pl.int_range(pl.len()) >= 30) | (pl.col("sample") == "s2")
        return rows.with_columns(
            pl.when(~broken).then(pl.col("prediction", "probabilities")),
            error=pl.when(broken).then(pl.lit("cut short")),
        )

    make_results(tmp_path / "out", edit=damage)
    make_results(tmp_path / "half", edit=lambda rows: rows.head(30))
    table, half = count(), row(count(tmp_path / "half"), "s1", "Baetis")
    some = row(table, "s1", "Baetis")
    assert (some["unreadable"], some["per_ml"]) == (30, half["per_ml"])
    assert some["per_ml_high"] == pytest.approx(2 * half["per_ml_high"], rel=1e-4)
    assert "unreadable" in some["note"] and "'s1', 's2' are unreadable" in caplog.text
    assert row(table, "s2", "Baetis")["per_ml"] is None


def test_specimens_are_counted_once_and_per_bed_area(tmp_path, count):
    results, truth = make_results(tmp_path / "out", size=20, views=3)
    decide(results, {name: label for name, label in truth.items() if name.startswith("s1")})
    table = count(samples="sample,area_m2,fraction\ns1,0.09,1/4\ns2,0.09,50%\n")
    assert table.group_by("sample").agg(pl.col("count").sum())["count"].to_list() == [20, 20]
    known = sum(label == "Baetis" for name, label in truth.items() if name.startswith("s1")) / 3
    first, second = row(table, "s1", "Baetis"), row(table, "s2", "Baetis")
    assert (first["low"], first["high"], first["method"]) == (known, known, "reviewed")
    assert first["per_m2"] == pytest.approx(known * 4 / 0.09, rel=1e-5)
    assert second["per_m2"] == pytest.approx(second["estimate"] * 2 / 0.09, rel=1e-3)


def test_calibration_is_per_specimen_too(tmp_path, count, caplog):
    results, _ = make_results(tmp_path / "out", size=40, views=5)
    per_image = row(count(), "s1", "Baetis")
    assert "trained without --specimen" in caplog.text
    specimens = (pl.int_range(pl.len()).over("label") // 5).cast(pl.String)
    pooled = results.validation().with_columns(specimen=specimens)
    pooled.write_parquet(results.folder / VALIDATION)
    per_specimen = row(count(), "s1", "Baetis")
    # Means of five views are right more often than they look, so less is moved between taxa.
    assert per_specimen["estimate"] != per_image["estimate"]
    assert abs(per_specimen["estimate"] - per_specimen["count"]) < 2


def test_each_acquisition_has_its_own_fraction(tmp_path, count):
    def split(rows):
        first = pl.int_range(pl.len()) < 10
        return rows.with_columns(fraction=pl.when(first).then(1 / 2).otherwise(1 / 64))

    results, truth = make_results(tmp_path / "out", samples=["s1"], edit=split)
    decide(results, dict.fromkeys(truth, "Elmis"))
    assert row(count(), "s1", "Elmis")["per_ml"] == (10 * 2 + 50 * 64) / 2
    assert row(count(samples="sample,fraction\n*,0.1\n"), "s1", "Elmis")["per_ml"] == 1610
    assert row(count(samples="sample,fraction\ns1,0.1\n"), "s1", "Elmis")["per_ml"] == 300


def test_the_sample_table_overrules_the_files_and_its_defaults_do_not(made, count, caplog):
    add_empty_sample(made[0], "007")
    text = "Sample;Volume L;Date;Time;Boat\ns1;0,5;2023-06-01;14:30;Aranda\n*;3;;;\ns9;1;;;\n"
    table = count(samples=text).unique("sample", maintain_order=True)
    assert table.select("sample", "volume_ml").rows() == [("s1", 500), ("s2", 2), ("007", 3000)]
    assert table["time"][0] == datetime(2023, 6, 1, 14, 30, tzinfo=UTC)
    assert "'boat'" in caplog.text and "'s9'" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": "sample,volume_ml\ns1,0\n"}, "row 2: '0' in column 'volume_ml'"),
        ({"samples": "sample,volume\ns1,5\n"}, "no column that `count` can use"),
        ({"samples": "sample,volume_ml,volume_l\ns1,5,1\n"}, "second volume"),
        ({"samples": "sample,fraction\ns1,8\n"}, "1/4"),
        ({"samples": "sample,fraction\ns1,1/0\n"}, "1/4"),
        ({"samples": "sample,latitude\ns1,6012\n"}, "decimal degrees"),
        ({"samples": "sample,site\ns1,a\ns1,b\n"}, "twice"),
        ({"taxa": "label,carbon_pg\nBeatis,3\n"}, "Nearest to 'Beatis' are 'Baetis'"),
        ({"taxa": "label,alert_cells_per_l\nBaetis,3\n"}, "cells_per_image"),
        ({"taxa": "label;alert_per_ml\nBaetis;20,000\n"}, "thousands mark"),
        ({"rank": "order"}, "--taxonomy"),
        ({"rank": "family", "taxonomy": TAXONOMY}, "'order', 'genus'"),
        ({"wide": "low"}, "--wide takes"),
        ({"wide": "per_m2"}, "would be empty"),
        ({"by": "year"}, "'week'"),
        ({"method": "em"}, "'raw'"),
        ({"darwin_core": True}, "latitude"),
        ({"darwin_core": True, "samples": "sample,latitude,longitude\n*,1,2\n"}, "scientific"),
    ],
)
def test_mistakes_are_explained_and_write_nothing(made, count, tmp_path, options, message):
    with pytest.raises(TaxasieveError, match=re.escape(message)):
        count(**options)
    assert not list(tmp_path.glob("counts*"))


def test_inputs_are_never_overwritten_or_counted_twice(made, count, tmp_path):
    with pytest.raises(TaxasieveError, match="one of the inputs"):
        taxasieve.count(tmp_path / "out", tmp_path / "out" / "predictions.csv", overwrite=True)
    assert count(tmp_path / "out", tmp_path / "out" / ".")["count"].sum() == 120
    other = shutil.copytree(tmp_path / "out", tmp_path / "other")
    (other / "parts" / "0.parquet").rename(other / "parts" / "again.parquet")
    made[0].manifest.model_copy(update={"parts": ["again.parquet"]}).save(other)
    with pytest.raises(TaxasieveError, match="count twice"):
        count(tmp_path / "out", other)


def test_shards_count_as_one_job(made, count, tmp_path):
    whole = count()
    folders = [shutil.copytree(tmp_path / "out", tmp_path / name) for name in "ab"]
    for number, folder in enumerate(folders):
        shard = {"shards": 2, "finished_shards": [number + 1], "parts": [f"{number}.parquet"]}
        made[0].manifest.model_copy(update=shard).save(folder)
    assert count(*folders).equals(whole)
    with pytest.raises(TaxasieveError, match="Only shards"):
        count(folders[0])


def test_days_pool_their_samples_but_not_their_sites(tmp_path, count, caplog):
    results, _ = make_results(tmp_path / "out", samples=["a", "b", "c"])
    add_empty_sample(results, "broken")
    text = "sample,time,site\na,2024-05-01 01:00,\nb,2024-05-01 23:00,\nc,2024-05-01,Bay\n"
    table = count(samples=text + "broken,2024-05-01 09:00,\n", by="day")
    days = table.group_by("sample").agg(pl.col("count").sum(), pl.col("volume_ml").first())
    assert sorted(days.rows()) == [
        ("2024-05-01", 120, 4),
        ("Bay 2024-05-01", 60, 2),
        ("broken", 0, None),
    ]
    day = row(table, "2024-05-01", "Baetis")
    assert day["per_ml"] == pytest.approx(day["estimate"] / 4)
    assert "Not added to a day" in caplog.text


def test_ranks_sum_estimates_and_convert_each_member(made, count):
    taxa = "label,cells_per_image,carbon_pg\nBaetis,10,500\n*,1,\n"
    labels, orders = count(taxa=taxa), count(taxa=taxa, rank="Order", taxonomy=TAXONOMY)
    baetis, leuctra = row(labels, "s1", "Baetis"), row(labels, "s1", "Leuctra")
    assert baetis["cells_per_l"] == pytest.approx(baetis["per_ml"] * 10 * 1000)
    assert baetis["carbon_ug_per_l"] == pytest.approx(baetis["per_ml"] * 1000 * 500 / 1e6)
    assert leuctra["carbon_ug_per_l"] is None
    mayfly = row(orders, "s1", "Mayfly")
    assert orders["label"].to_list() == ["Beetle", "Mayfly"] * 2
    for column in ("count", "estimate", "cells_per_l"):
        assert mayfly[column] == pytest.approx(baetis[column] + leuctra[column], rel=1e-3)
    # Confusion between the two members is no error at this rank.
    assert mayfly["high"] < baetis["high"] + leuctra["high"]


def test_alerts_compare_the_whole_interval(made, count):
    add_empty_sample(made[0], "dry")
    levels = "Baetis,2,1000,\nElmis,2,,{}\nLeuctra,2,1e6,\n"
    level = row(count(), "s1", "Elmis")["per_ml"] * 1.1
    header = "label,cells_per_image,alert_cells_per_l,alert_per_ml\n"
    table = count(taxa=header + levels.format(level))
    states = ["certainly above", "possibly above", "below"]
    assert table.filter(sample="s1")["alert"].to_list() == states
    assert table.filter(sample="dry")["alert"].to_list() == ["unknown"] * 3
    probable = count(taxa=header + levels.format(level / 1.2))
    assert row(probable, "s1", "Elmis")["alert"] == "probably above"


def test_a_few_individuals_in_far_too_little_water_tell_nothing(made, count):
    add_empty_sample(made[0], "full", volume_ml=5.0)

    def states(millilitres, level):
        tables = {"samples": f"sample,volume_ml\nfull,5\n*,{millilitres}\ns1,{millilitres}\n"}
        table = count(taxa=f"label,alert_per_ml\n*,{level}\n", **tables).filter(sample="s1")
        return dict(table["label", "alert"].rows())

    decide(made[0], {next(name for name in made[1] if name.startswith("s1")): "Perla"})
    assert states(1.1, 0.5)["Perla"] == "probably above"
    assert (states(0.08, 0.5)["Perla"], states(0.08, 0.5)["Baetis"]) == (
        "unknown",
        "certainly above",
    )
    assert states(0.08, 1e6)["Baetis"] == "below"


def test_reviewed_labels_replace_predictions(made, count, caplog):
    results, truth = made
    first = {name: label for name, label in truth.items() if name.startswith("s1")}
    raw = count()
    decide(results, first | {"s2/0.png": "Elmis", "s2/1.png": None})
    table = count()
    for label in (*CLASSES, "Novum"):
        exact, true = row(table, "s1", label), list(first.values()).count(label)
        assert [exact[key] for key in ("validated", "low", "estimate", "high")] == [true] * 4
        assert exact["per_ml_low"] < true / 2 < exact["per_ml_high"]
    assert table.filter(pl.col("label") != "Novum")["count"].equals(raw["count"])
    assert table.filter(sample="s2")["validated"].to_list() == [0, 1, 0, 0]
    assert row(table, "s2", "Elmis")["method"] == "corrected and reviewed"
    unknown = row(table, "s2", "Novum")
    assert (unknown["method"], unknown["high"], unknown["per_ml_high"]) == ("at least", None, None)
    assert "does not know 'Novum'" in caplog.text


def test_objects_validated_in_ecotaxa_are_decisions(tmp_path, count):
    def labelled(rows):
        reader = pl.when(sample="s1").then(pl.lit("ecotaxa-zip")).otherwise(pl.lit("file"))
        return rows.with_columns(label=pl.lit("Elmis"), reader=reader)

    results, _ = make_results(tmp_path / "out", edit=labelled)
    decide(results, {"s1/0.png": "Baetis"})
    assert count()["validated"].to_list() == [1, 59, 0, 0, 0, 0]


def test_a_detectors_rejected_detections_become_other(tmp_path, count):
    results, truth = make_results(tmp_path / "out", classes=["a", "b", "other"], kind="detector")
    decide(results, {name: "detritus" for name in truth if name.startswith("s1")})
    table = count()
    assert table.filter(sample="s1")["estimate"].to_list() == [0, 0, 60]
    assert table.filter(sample="s2")["estimate"].sum() == pytest.approx(60, abs=0.02)


def test_without_validation_data_there_is_no_interval(made, count):
    made[0].validation().clear().write_parquet(made[0].folder / VALIDATION)
    table = count()
    assert table["estimate"].to_list() == table["count"].to_list()
    assert set(table["method"]) == {"uncorrected"}
    assert table["high"].count() == table["per_ml_low"].count() == 0


def test_unfamiliar_samples_are_flagged(tmp_path, count, caplog):
    strange = pl.when(sample="s2").then(0.99).otherwise("novelty")
    make_results(tmp_path / "out", edit=lambda rows: rows.with_columns(novelty=strange))
    table = count()
    assert table["note"].is_not_null().to_list() == [False] * 3 + [True] * 3
    assert table["high"].is_null().to_list() == [False] * 3 + [True] * 3
    assert "no interval: nearly all images are unlike" in table["note"][-1]
    assert "'s2' look unlike the training images" in caplog.text


def test_an_audit_of_one_sample_gives_that_samples_rows(tmp_path, count):
    results, truth = make_results(tmp_path / "out", size=400)
    audit(results, truth, "January", ["s1"], 150)
    table = count()
    assert set(table.filter(sample="s1")["method"]) == {"audit"}
    assert "audit" not in table.filter(sample="s2")["method"]
    novum = row(table, "s1", "Novum")
    true = sum(label == "Novum" for name, label in truth.items() if name.startswith("s1"))
    assert novum["validated"] < novum["low"] <= true <= novum["high"]
    assert novum["per_ml"] == pytest.approx(novum["estimate"] / 2)
    assert novum["note"] == "150 random checks of 400"


def test_a_wider_audit_has_its_own_table_and_corrects_its_samples(tmp_path, count):
    results, truth = make_results(tmp_path / "out", size=400)
    truth = {name: "Novum" if label == "Baetis" else label for name, label in truth.items()}
    audit(results, truth, "winter", ["s1", "s2"], 40)
    table = count(rank="order", taxonomy=TAXONOMY, page=True)
    pool = pl.read_csv(tmp_path / "counts-audits.csv")
    mayfly = row(pool, "audit: winter", "Mayfly")
    assert (mayfly["method"], mayfly["volume_ml"]) == ("audit", 4)
    assert mayfly["low"] <= list(truth.values()).count("Leuctra") <= mayfly["high"]
    assert set(table["method"]) == {"recalibrated"}
    for label, taxon in (("Leuctra", "Mayfly"), ("Novum", "Novum")):
        true = sum(each == label for name, each in truth.items() if name.startswith("s1"))
        assert row(table, "s1", taxon)["low"] <= true <= row(table, "s1", taxon)["high"]
    assert "40 random checks of 800" in (tmp_path / "counts.html").read_text(encoding="utf-8")


def test_darwin_core_tells_validated_from_predicted(made, count, tmp_path):
    decide(made[0], {"s1/0.png": "Elmis", "s1/1.png": "Elmis"})
    add_empty_sample(made[0], "clear", volume_ml=5.0, time=datetime(2024, 3, 1, tzinfo=UTC))
    add_empty_sample(made[0], "broken", time=datetime(2024, 3, 2, tzinfo=UTC))
    table = count(
        samples="sample,latitude,longitude,depth_m\n*,-33.9,18.4,5\n",
        taxa='label,scientific_name,scientific_name_id\nElmis,"Elmis\taenea",12345\n',
        darwin_core=True,
    )
    tables, texts = archive(tmp_path)
    event = tables["event"][0]
    assert [event[term] for term in ("eventID", "eventDate", "decimalLatitude")] == [
        "s1",
        "2024-01-15T00:00:00Z",
        "-33.9",
    ]
    terms = ("eventID", "occurrenceStatus", "identificationVerificationStatus", "identifiedBy")
    assert [tuple(each[term] for term in terms) for each in tables["occurrence"]] == [
        ("s1", "present", "ValidatedByHuman", "Ann"),
        ("s1", "present", "PredictedByMachine", ""),
        ("s2", "present", "PredictedByMachine", ""),
    ]
    first = tables["occurrence"][0]
    assert first["scientificName"] == "Elmis aenea"
    assert first["scientificNameID"] == "urn:lsid:marinespecies.org:taxname:12345"
    per_litre = [
        float(each["measurementValue"])
        for each in tables["extendedmeasurementorfact"]
        if each["eventID"] == "s1" and each["measurementTypeID"].endswith("/SDBIOL01/")
    ]
    assert per_litre[0] == pytest.approx(1000, rel=1e-3)
    assert sum(per_litre) == pytest.approx(row(table, "s1", "Elmis")["per_ml"] * 1000)
    assert ElementTree.fromstring(texts["eml.xml"]).find("dataset/title").text
    for part in ElementTree.fromstring(texts["meta.xml"]):
        header = texts[part.find("{*}files/{*}location").text].split("\n")[0].split("\t")
        fields = part.findall("{*}field")
        assert header[0] == "eventID" and len(fields) >= len(header) - 1
        assert all(f.get("term").endswith("/" + header[int(f.get("index"))]) for f in fields)


@pytest.mark.parametrize("timed", [True, False])
def test_names_stay_text_in_the_page_and_the_tables(tmp_path, count, timed):
    names = ["<script>x</script>", "=1+1", "sample"]
    results, _ = make_results(tmp_path / "out", samples=["$a$", "@b"], classes=names)
    for part in results.parts if not timed else ():
        rows = pl.read_parquet(part)
        write_part(part, rows, Dataset(rows))
    count(taxa="label,alert_per_ml\n=1+1,0.1\n", page=True, wide="estimate")
    page = (tmp_path / "counts.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert ("certainly above</span>" in page) == ("Over time" in page) == timed
    assert page.count("<figure>") == (4 if timed else 3)
    wide = (tmp_path / "counts-wide.csv").read_text().splitlines()
    assert wide[0] == "sample_,<script>x</script>,'=1+1,sample"
    assert wide[2].startswith("'@b,")


def test_the_model_alone_is_never_certain_where_it_was_not_validated(tmp_path, count):
    half = pl.when(pl.col("sample") == "s2", pl.int_range(pl.len()) < 36).then(0.99)
    results, _ = make_results(
        tmp_path / "out", edit=lambda rows: rows.with_columns(novelty=half.otherwise("novelty"))
    )
    table = count(taxa="label,alert_per_l\n*,10\n")
    assert row(table, "s1", "Baetis")["alert"] == "certainly above"
    unfamiliar = row(table, "s2", "Baetis")
    assert unfamiliar["per_l_low"] > 10 and unfamiliar["alert"] == "probably above"
    known = results.validation().filter(pl.col("label") != "Elmis")
    known.write_parquet(results.folder / VALIDATION)
    unvalidated = row(count(taxa="label,alert_per_l\n*,10\n"), "s1", "Elmis")
    assert (unvalidated["alert"], unvalidated["low"]) == ("probably above", None)
    assert "never validated on this taxon" in unvalidated["note"]


def test_the_wide_table_shows_no_phantom_taxa_and_no_empty_absences(tmp_path, count):
    results, _ = make_results(
        tmp_path / "out", edit=lambda r: r.filter(pl.col("prediction") != "Elmis")
    )
    add_empty_sample(results, "clear", volume_ml=5.0)
    assert row(count(wide="per_m3"), "s1", "Elmis")["estimate"] > 0
    wide = pl.read_csv(tmp_path / "counts-wide.csv")
    assert wide["Elmis"].to_list() == [0, 0, None] and wide["Baetis"][0] > 1e6


def test_weeks_and_months_pool_samples_and_cut_up_a_heap_of_dated_images(tmp_path, count):
    # 29 January 2024 was a Monday.
    days = pl.datetime(2024, 1, 28, time_zone="UTC") + pl.duration(
        days=pl.int_range(pl.len()) // 10
    )
    results, _ = make_results(tmp_path / "out", edit=lambda rows: rows.with_columns(time=days))
    heap = pl.read_parquet(results.parts[0])
    write_part(results.parts[0], heap, Dataset(heap))

    def sizes(by):
        table = count(by=by, samples="sample,time\ns2,2024-03-05\n")
        return table.group_by("sample", "time", maintain_order=True).agg(pl.sum("count")).rows()

    assert [(name, time.day, size) for name, time, size in sizes("week")] == [
        ("2024-W04", 22, 10),
        ("2024-W05", 29, 50),
        ("2024-W10", 4, 60),
    ]
    assert [(name, size) for name, _, size in sizes("month")] == [
        ("2024-01", 40),
        ("2024-02", 20),
        ("2024-03", 60),
    ]


def test_concentrations_come_per_litre_and_per_cubic_metre(made, count):
    found = row(count(method="raw"), "s1", "Baetis")
    assert (found["estimate"], found["method"]) == (found["count"], "raw")
    assert (found["per_l"], found["per_m3"]) == (500 * found["count"], 500_000 * found["count"])
    assert found["per_m3_high"] == pytest.approx(1e6 * found["per_ml_high"])


def test_no_stale_companion_stays_beside_a_new_table(made, count, tmp_path, caplog):
    audit(*made, "all", ["s1", "s2"], 40)
    count(wide="count")
    (tmp_path / "counts.html").write_text("mine")
    taxasieve.audit(tmp_path / "out", abandon="all")
    count()
    assert sorted(path.name for path in tmp_path.glob("counts*")) == ["counts.csv", "counts.html"]
    assert "counts.html is not from this count" in caplog.text


def test_two_counts_cannot_share_an_output(made, count, tmp_path):
    first = count_files(tmp_path / "counts.csv", [], [], overwrite=False)
    with first, pytest.raises(TaxasieveError, match="Another taxasieve command"):
        count()


def test_alerts_give_their_time_and_site(made, count, tmp_path):
    count(samples="sample,site\n*,Outer <bay>\n", taxa="label,alert_per_ml\nBaetis,1\n", page=True)
    page = (tmp_path / "counts.html").read_text(encoding="utf-8")
    assert "<td>2024-02-15 00:00</td><td>Outer &lt;bay&gt;</td>" in page
