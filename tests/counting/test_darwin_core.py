"""What GBIF and OBIS ask of an archive, and what must stay out of it."""

import getpass
import zipfile
from xml.etree import ElementTree

import polars as pl
import pytest
from review_data import decide, make_results

import taxasieve
from taxasieve.counting.outputs.taxon_terms import life_stage
from taxasieve.store.review.class_changes import change_class
from taxasieve.store.review.decisions import Decisions

LARVA, ADULT = "Elmis_larva", "Elmis_adult"
NAMES = f"label,scientific_name\nBaetis,Baetis\n{LARVA},Elmis\n{ADULT},Elmis\n"


@pytest.fixture
def made(tmp_path):
    return make_results(tmp_path / "out", ["s1"], classes=["Baetis", LARVA, ADULT])


@pytest.fixture
def archive(tmp_path):
    def write(taxa=NAMES, **options):
        tables = {"taxa": taxa, "samples": "sample,lat,lon,fraction\n*,60,25,1/4\n"}
        for name, text in tables.items():
            options.setdefault(name, tmp_path / f"{name}.csv").write_text(text)
        options |= {"darwin_core": True, "overwrite": True}
        taxasieve.count(tmp_path / "out", tmp_path / "c.csv", **options)
        with zipfile.ZipFile(tmp_path / "c-dwca.zip") as file:
            texts = {name.partition(".")[0]: file.read(name) for name in file.namelist()}
        return texts | {n: pl.read_csv(texts[n], separator="\t") for n in ("event", "occurrence")}

    return write


def test_the_metadata_has_what_gbifs_profile_requires_in_its_order(made, archive):
    root = ElementTree.fromstring(archive()["eml"])
    assert root.get("scope") == "system" and root.get("packageId") and root.get("system")
    required = "title creator metadataProvider pubDate language abstract contact"
    assert [each.tag for each in root.find("dataset")] == required.split()


def test_occurrences_have_a_quantity_a_stage_and_a_place_in_the_tree(made, archive):
    results, truth = made
    decide(results, dict.fromkeys(truth, LARVA) | dict.fromkeys(list(truth)[:10], ADULT))
    tree = {"ranks": ["kingdom", "genus"], "lineages": {LARVA: ["Animalia", "Elmis"]}}
    manifest = results.manifest.model_validate(results.manifest.model_dump() | {"taxonomy": tree})
    manifest.save(results.folder)
    found = archive()
    terms = "organismQuantity", "organismQuantityType", "lifeStage", "kingdom", "taxonRank"
    # A quarter of the sample was imaged.
    assert found["occurrence"][terms].rows() == [
        (0, "individuals", None, None, None),
        (200, "individuals", "larva", "Animalia", "genus"),
        (40, "individuals", "adult", "Animalia", "genus"),
    ]
    assert {*found["event"]["geodeticDatum"], *found["occurrence"]["geodeticDatum"]} == {
        "EPSG:4326"
    }
    decide(results, dict.fromkeys(truth, "Baetis"))
    absent = archive()["occurrence"].filter(occurrenceStatus="absent")
    assert absent["scientificName", "lifeStage"].rows() == [("Elmis", None)]


@pytest.mark.parametrize("label", ["copepod_eggs", "Larvacea", "non-larva", "larva or pupa"])
def test_a_doubtful_label_gives_no_life_stage(label):
    assert life_stage(label) is None


def test_login_names_are_not_published(made, archive, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "Maria")
    for number, who in enumerate(["Maria", "jdoe2", "j.doe", "unnamed", "Ann Lee"]):
        decide(made[0], {f"s1/{number}.png": "Baetis"}, who)
    assert set(archive()["occurrence"]["identifiedBy"]) == {"Ann Lee", None}
    credited = archive(identified_by="Jo Doe")["occurrence"]["identifiedBy"]
    assert set(credited) == {"Ann Lee | Jo Doe", None}


def test_a_renamed_class_keeps_its_name_and_a_merged_one_only_if_shared(made, archive):
    def names(*changes):
        for old, new in changes:
            change_class(Decisions(made[0].folder), old, new, "Ann")
        return dict(archive()["occurrence"]["verbatimIdentification", "scientificName"].rows())

    found = names(("Baetis", "mayfly"), (LARVA, "beetle"), (ADULT, "beetle"))
    assert found == {"mayfly": "Baetis", "beetle": "Elmis"}
    with pytest.raises(taxasieve.TaxasieveError, match="needs scientific names"):
        names(("mayfly", "insect"), ("beetle", "insect"))


def test_the_taxon_table_gives_kingdom_rank_and_stage(made, archive, caplog):
    taxa = "label,scientific_name,Kingdom,taxon_rank,life_stage\nBaetis,Baetis,Animalia,Genus,nymph"
    found = archive(taxa)["occurrence"]
    assert found["kingdom", "taxonRank", "lifeStage"].rows() == [("Animalia", "genus", "nymph")]
    assert "not used" not in caplog.text
