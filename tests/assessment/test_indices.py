"""Indices of tables of counts, against values that were worked out by hand or in another way."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from scipy.stats import entropy

import taxasieve
from taxasieve import TaxasieveError

approx = pytest.approx
TAXONOMY = """label,order,family,genus,species
Baetis sp.,Ephemeroptera,Baetidae,Baetis,
Baetis rhodani,Ephemeroptera,Baetidae,Baetis,rhodani
Baetis niger,Ephemeroptera,Baetidae,Baetis,niger
Elmis larva,Coleoptera,Elmidae,Elmis,aenea
Elmis adult,Coleoptera,Elmidae,Elmis,aenea
junk,,,,
"""


@pytest.fixture
def assess(tmp_path):
    """Of `counts` in one sample, or of a table's text. A text with a line break becomes a file."""

    def run(counts, **options):
        if isinstance(counts, dict):
            counts = "sample,label,count\n" + "".join(f"s,{k},{n}\n" for k, n in counts.items())
        options["source"] = counts
        for name, value in options.items():
            if "\n" in str(value):
                options[name] = tmp_path / f"{name}.csv"
                options[name].write_text(value, encoding="utf-8")
        return taxasieve.assess(output=tmp_path / "i.csv", overwrite=True, **options)

    return run


def values(table, sample="s", column="estimate"):
    return dict(table.filter(sample=sample)["index", column].rows())


def test_the_river_almond(real_data, cli, tmp_path):
    cli("assess", real_data / "indices" / "almond.csv", "-o", tmp_path / "indices.csv")
    table = pl.read_csv(tmp_path / "indices.csv")
    assert table.columns[:5] == ["sample", "index", "estimate", "low", "high"]
    assert (table["low"] == table["high"]).all()
    names = "abundance richness shannon simpson ept_taxa ept_share bmwp aspt"
    for sample, *known in (
        ("HowdenUS3", 135, 14, 1.8935, 0.7922, 3, 0.1778, 57, 4.07),
        ("KirktonUS1", 200, 17, 1.6708, 0.6465, 7, 0.2500, 81, 4.76),
        ("MidcalderUS1", 293, 13, 1.3226, 0.6370, 9, 0.8805, 87, 6.69),
        ("MidcalderDS3", 338, 16, 1.8293, 0.7587, 9, 0.8432, 100, 6.25),
        ("SeafieldDS1", 234, 25, 1.9214, 0.7435, 13, 0.5385, 156, 6.24),
    ):
        *found, aspt = map(values(table, sample).get, names.split())
        assert found == approx(known[:-1], abs=5.1e-5) and aspt == approx(known[-1], abs=5e-3)


def test_random_tables_agree_with_scipy(assess):
    counts = np.random.default_rng(0).poisson(np.geomspace(0.2, 50, 12), (8, 12))
    rows = (f"s{row},t{column},{n}\n" for (row, column), n in np.ndenumerate(counts))
    table = assess("sample,label,count\n" + "".join(rows))
    for number, own in enumerate(counts):
        found, taxa = values(table, f"s{number}"), np.count_nonzero(own)
        assert list(found) == ["abundance", "richness", "shannon", "simpson", "evenness"]
        wanted = taxa, entropy(own), 1 - own @ own / own.sum() ** 2, entropy(own) / math.log(taxa)
        assert [*found.values()][1:] == approx(wanted)


def test_rarefied_richness_is_the_mean_of_all_subsamples(assess):
    counts = {"a": 5, "b": 2, "c": 1, "d": 1}
    every = itertools.combinations([name for name, n in counts.items() for _ in range(n)], 4)
    wanted = np.mean([len(set(each)) for each in every])
    assert values(assess(counts, rarefy=4))["rarefied_richness"] == approx(wanted)
    assert values(assess(counts, rarefy=9))["rarefied_richness"] == approx(4)
    too_few = assess(counts, rarefy=10).row(-1, named=True)
    assert too_few["estimate"] is None and "--rarefy" in too_few["note"]


@pytest.mark.parametrize("taxonomy", [TAXONOMY, None])
def test_a_coarse_name_counts_only_without_a_finer_one(assess, taxonomy):
    counts = {"Baetis sp.": 3, "Elmis larva": 2, "Elmis adult": 1, "detritus": 9}
    assert values(assess(counts, taxonomy=taxonomy))["richness"] == 2
    found = values(assess(counts | {"Baetis rhodani": 1, "Baetis niger": 1}, taxonomy=taxonomy))
    assert (found["richness"], found["abundance"]) == (3, 8)
    assert found["shannon"] == approx(entropy([3, 3, 1, 1]))


def test_what_no_index_could_use_is_said(assess, tmp_path):
    counts = {"Baetis sp.": 3, "Baetis niger": 1, "junk": 5, "Hydracarina": 2, "Pebbles": 7}
    table = assess(counts, taxonomy=TAXONOMY, taxa="label,living\nPebbles,no\n")
    found, unused = values(table), values(table, column="unused")
    assert (found["ept_taxa"], found["ept_share"], found["bmwp"]) == (1, approx(4 / 6), 4)
    assert (unused["richness"], unused["ept_share"], unused["bmwp"]) == (12, 12, 14)
    listed = pl.read_csv(tmp_path / "i-taxa.csv").filter("in_richness")["label"]
    assert sorted(listed) == ["Baetis niger", "Hydracarina"]


def test_labels_finer_than_their_taxonomy_are_taxa_of_their_own(assess):
    taxonomy = (
        "label,order,family\n1,Plecoptera,Leuctridae\n2,Plecoptera,Leuctridae\n3,Plecoptera,\n"
    )
    found = values(assess({1: 4, 2: 1, 3: 2}, taxonomy=taxonomy))
    assert (found["richness"], found["ept_taxa"], found["bmwp"]) == (2, 2, 10)


def test_joined_families_and_worms_score_once(assess):
    counts = {"Rhyacophilidae": 1, "GLOSSOSOMATIDAE": 1, "Naididae": 1, "Tubificidae indet.": 1}
    found = values(assess(counts | {"Orthocladiinae": 1, "Perlidae": 0}))
    assert (found["bmwp"], found["aspt"], found["ept_taxa"]) == (10, approx(10 / 3), 2)


def test_a_name_of_no_known_family_widens_or_withholds_the_scores(assess):
    table = assess({"Baetidae": 5, "Perlidae": 5, "Leuctra nigra": 1})
    assert [values(table, column=x)["bmwp"] for x in ("estimate", "low", "high")] == [14, 14, 24]
    table = assess({"Baetidae": 5, "Leuctra nigra": 6})
    assert values(table)["aspt"] is None and "--taxonomy" in values(table, column="note")["aspt"]


def test_an_order_alone_gives_ept_and_no_scores(assess):
    taxonomy = "label,order\nPerla bipunctata,Plecoptera\nAsellidae,Isopoda\n"
    found = values(assess({"Perla bipunctata": 3, "Asellidae": 1}, taxonomy=taxonomy))
    assert (found["ept_share"], found["bmwp"]) == (0.75, None)


def test_an_unidentified_member_of_a_family_is_no_debris(assess):
    counts = {"Unidentified Baetidae": 1, "Chironomidae unidentified": 2, "unknown_plankton": 4}
    found = values(assess(counts | {"other": 8, "Unidentified": 16, "unidentified Baetis": 32}))
    assert found["abundance"] == 35


def test_families_know_their_orders_and_a_sheet_its_sites(assess):
    rows = "a,Elmidae,1,X\na,Tanytarsini,2,X\na,Diptera,1,\na,Total,4,X\n"
    reference = "label,count\nColeoptera,1\nDiptera,3\n"
    found = values(assess(f"sample,label,count,site\n{rows}", reference=reference, by="site"), "X")
    assert (found["abundance"], found["richness"], found["pma"]) == (4, 2, 1)


def test_a_sample_table_adds_to_the_facts_among_the_counts(assess):
    counts = "sample,label,count,fraction\na,Baetidae,2,1/4\nb,debris,1,\n"
    table = assess(counts, samples="sample,reach\n*,up\n", by="reach")
    assert values(table, "up")["abundance"] == 8
    assert values(assess({"debris": 3}))["richness"] == 0


def test_dates_among_the_counts_matter_only_to_a_period(assess):
    counts = "sample,label,count,date\na,Baetidae,2,\na,Elmidae,1,03/04/2024\nb,Elmidae,1,spring\n"
    assert values(assess(counts), "a")["abundance"] == 3
    with pytest.raises(TaxasieveError, match="row 4: 'spring'"):
        assess(counts, by="month")
    months = assess(counts.replace("spring", "13/05/2024"), by="month")["sample"]
    assert set(months) == {"2024-04", "2024-05"}


def test_a_site_is_one_however_two_tables_spell_it(assess):
    counts = "sample,label,count,site\na,Baetidae,2,Up\na,Elmidae,1,UP\nb,Baetidae,4,\n"
    table = assess(counts, samples="sample,site\nb,up\n", by="site")
    assert set(table["sample"]) == {"Up"} and values(table, "Up")["abundance"] == 7


def test_part_of_a_family_is_no_part_of_an_animal(assess):
    found = values(assess({"Tipulidae (part)": 3, "Tipulidae": 1, "Gammaridae parts": 9}))
    assert (found["abundance"], found["richness"], found["bmwp"]) == (4, 1, 5)


@pytest.mark.parametrize(
    ("counts", "reference"),
    [
        (
            {"Baetidae": 4, "Gammaridae": 3, "Lymnaeidae": 2, "Corixidae": 1},
            {"Ephemeroptera": 4, "Crustacea": 3, "Mollusca": 2, "Heteroptera": 1, "other": 0},
        ),
        ({"Zygoptera": 3, "Aeshnidae": 2, "Heteroptera": 1}, {"Odonata": 5, "Hemiptera": 1}),
        ({"Hydrachnidia": 1, "Platyhelminthes": 1}, {"Hydracarina": 1, "Simuliidae": 0, "Rest": 1}),
        ({"Baetidae": 5, "Perlidae": 1, "Elmidae": 4}, {"EPT": 6, "Other taxa": 4}),
        ({"Keratella": 1, "Calanoida": 2}, {"Copepoda": 2, "other+Keratella": 1}),
        ({"Elmis larva": 1, "Elmis adult": 2}, {"Elmis larva": 2, "Elmis adult": 1}),
        ({"Daphnia cucullata": 1, "Keratella": 1}, {"Daphnia": 1, "Bosmina": 0, "other": 1}),
        ({"Baetidae": 4, "Elmidae": 1}, {"Ephemeroptera": 4, "Insecta": 1}),
        ({"Baetidae": 4, "Sisyridae": 1}, {"Baetidae": 4, "Oligochaeta": 0, "other": 1}),
        ({"Daphnia": 4, "Cyclopidae": 1, "Keratella": 1}, {"Daphnia": 4, "other": 2}),
    ],
)
def test_a_community_is_wholly_like_itself_at_another_rank(assess, counts, reference):
    table = "label,count\n" + "".join(f"{name},{n}\n" for name, n in reference.items())
    assert values(assess(counts, reference=table))["pma"] == approx(1)


def test_an_order_does_not_rule_out_a_phylum_of_the_reference(assess):
    options = {"counts": {"Tateidae": 1, "Baetidae": 1}}
    options["reference"] = "label,count\nMollusca,1\nother,1\n"
    with pytest.raises(TaxasieveError, match="give its phylum"):
        assess(taxonomy="label,order\nTateidae,Littorinimorpha\nBaetidae,\n", **options)
    taxonomy = "label,class,order\nTateidae,Gastropoda,Littorinimorpha\nBaetidae,,\n"
    assert values(assess(taxonomy=taxonomy, **options))["pma"] == 1


def test_a_label_takes_the_finest_row_of_its_taxonomy_and_the_built_in_one(assess):
    taxonomy = "label,phylum,class,order\nDaphnia,,Branchiopoda,Anomopoda\nGammarus,,,Amphipoda\n"
    taxonomy += "Keratella,Rotifera,,Ploima\nHydrobiidae,,,Littorinimorpha\n"
    reference = "label,count\nBranchiopoda,1\nCrustacea,2\nother,3\nLittorinimorpha,4\nMollusca,0\n"
    counts = {"Daphnia": 1, "Gammarus": 2, "Keratella": 3, "Hydrobiidae": 4}
    assert values(assess(counts, taxonomy=taxonomy, reference=reference))["pma"] == approx(1)


@pytest.mark.parametrize(
    ("row", "groups", "rank"),
    [
        ("Tanyderidae,,,", "Diptera", "order"),
        ("Petaluridae,Odonata,Petaluridae,", "Anisoptera", "suborder"),
        ("Cricotopus,Diptera,,Cricotopus", "Diptera,1\nChironomidae", "family"),
    ],
)
def test_a_label_that_a_finer_row_may_hold_is_refused(assess, row, groups, rank):
    label = row.partition(",")[0]
    taxonomy = f"label,order,family,genus\n{row}\nBaetis,Ephemeroptera,Baetidae,Baetis\n"
    with pytest.raises(TaxasieveError, match=f"give its {rank}"):
        assess({label: 1}, taxonomy=taxonomy, reference=f"label,count\n{groups},1\n")


def test_a_phylum_adds_nothing_to_a_family_within_it(assess):
    names = "Mollusca Lymnaeidae Crustacea Gammaridae Zygoptera Lestidae Insecta"
    assert values(assess(dict.fromkeys(names.split(), 1)))["richness"] == 3


def test_older_and_newer_names_score_alike_unless_the_user_scores_them(assess):
    counts = {"Ancylus fluviatilis": 1, "Elminthidae": 1}
    taxonomy = "label,family,species\nAncylus fluviatilis,Planorbidae,Ancylus fluviatilis\n"
    assert values(assess(counts, taxonomy=taxonomy))["bmwp"] == 6 + 5
    scores = "label,score\nPlanorbidae,2\nAncylidae,7\n"
    assert values(assess(counts, taxonomy=taxonomy, scores=scores))["bmwp"] == 2


def test_a_label_says_what_its_row_leaves_empty(assess):
    taxonomy = "label,class,order,family\nOligochaeta,Clitellata,,\nBaetidae,Insecta,,\n"
    taxonomy += "Erpobdellidae,Clitellata,Arhynchobdellida,Erpobdellidae\n"
    found = values(assess({"Oligochaeta": 3, "Erpobdellidae": 2, "Baetidae": 5}, taxonomy=taxonomy))
    assert (found["richness"], found["bmwp"]) == (3, 1 + 3 + 4)


def test_what_cannot_score_widens_no_score(assess):
    counts, taxonomy = (
        {"Baetidae": 5, "Daphnia": 1, "Insecta": 1},
        "label,order\nDaphnia,Anomopoda\n",
    )
    high = values(assess(counts, taxonomy=taxonomy), column="high")
    assert (high["bmwp"], high["ept_share"]) == (4, approx(6 / 7))


def test_stages_by_letter_are_one_taxon_and_empty_cases_none(assess):
    counts = {"Elmis aenea (L)": 1, "Elmis aenea (A)": 2, "Oligochaeta (part)": 4}
    found = values(assess(counts | {"Empty cases": 8, "Trichoptera cases (empty)": 16}))
    assert (found["abundance"], found["richness"]) == (7, 2)
    assert values(assess({"Baetis sp. (A)": 1, "Baetis sp. (B)": 1}))["richness"] == 2


def test_names_of_no_known_family_may_all_score_highest(assess, tmp_path):
    counts = {"Baetidae": 50, "Chironomidae": 40, "Oligochaeta": 10}
    counts |= {"Brachyptera risi": 2, "Ephemera danica": 3, "Sericostoma personatum": 1}
    table = assess(counts, limits="index,class,from\naspt,good,6\naspt,poor,0\n")
    low, high, note = (values(table, column=x) for x in ("low", "high", "note"))
    assert (low["bmwp"], high["bmwp"], low["ept_taxa"], high["ept_taxa"]) == (7, 37, 1, 4)
    assert (low["aspt"], high["aspt"]) == approx((10 / 6, 37 / 6)) and "--taxonomy" in note["aspt"]
    assert pl.read_csv(tmp_path / "i-status.csv")["probability"].max() < 0.8
    assert "taxasieve ask" not in (tmp_path / "i.html").read_text()


def test_a_users_scores_reference_and_limits(assess, tmp_path):
    table = assess(
        {"Baetis niger": 6, "Elmis adult": 3, "Hydracarina": 1},
        taxonomy=TAXONOMY,
        scores="Label;Score\nBaetidae;4\nBaetis niger;7,5\nElmidae + Dryopidae;3,3\n",
        reference="label,share\nEphemeroptera,40%\nColeoptera,40%\nother,20%\n",
        limits="index,class,from\nASPT,good,5.4\nASPT,poor,\npma,like,90%\npma,unlike,0\n",
    )
    assert [values(table)[x] for x in ("bmwp", "aspt", "pma")] == approx([10.8, 5.4, 0.8])
    status = pl.read_csv(tmp_path / "i-status.csv").filter(probability=1)
    assert status["index", "class"].rows() == [("aspt", "good"), ("pma", "unlike")]
    assess({"Baetidae": 1})
    assert not (tmp_path / "i-status.csv").exists()


def test_a_site_pools_its_samples_by_their_fractions(assess):
    counts = "sample,label,count\na,Baetidae,2\nb,Elmidae,8\nb,Elmidae,2\nc,Elmidae,0\n"
    samples = "sample,site,fraction,Reach,date\na,X,1/5,up,2024-05-01\n"
    samples += "b,x,1,up,2024-06-01\nc,Y,,up,2024-06-09\n"
    table = assess(counts, samples=samples, by="site")
    found, empty = values(table, "X"), values(table, "Y")
    assert (found["abundance"], found["richness"], found["shannon"]) == (20, 2, approx(math.log(2)))
    assert (empty["richness"], empty["bmwp"], empty["aspt"], empty["shannon"]) == (0, 0, None, None)
    assert set(assess(counts, samples=samples, by="reach")["sample"]) == {"up"}
    months = assess(counts, samples=samples, by="month")["sample"]
    assert set(months) == {"X 2024-05", "X 2024-06", "Y 2024-06"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"counts": {"a": -1}}, "must be 0 or more"),
        ({"counts": "sample,label,count,estimate\ns,a,1,2\n"}, "Give the folder"),
        ({"counts": {"a": "n/a"}}, "is no count"),
        ({"counts": {"Heptagenidae": 1}}, "Should it be 'Heptageniidae'"),
        ({"counts": "sample,label,count,date\ns,a,1,2024-01-01\ns,b,1,2024-06-01\n"}, "of its own"),
        ({"counts": "label,north,south\na,1,2\n"}, "Stack a table"),
        ({"counts": {"Novidae": 1}, "reference": "label,count\nDiptera,1\n"}, "give its order"),
        ({"counts": {"Cyclops": 1}, "reference": "label,count\nCopepoda,1\n"}, "give its class"),
        ({"counts": {"Keratella": 1}, "reference": "label,count\nRotifera,1\n"}, "its phylum"),
        ({"reference": "label,count\nMayflies,1\nother,1\n"}, "reference's 'Mayflies'. Correct"),
        ({"counts": {"Baetidae": 1, "Total EPT": 1}}, "row 3: .* may sum up other rows"),
        ({"counts": "sample,label,count,Sub-sample\ns,a,1,1/4\n"}, "name it 'fraction'"),
        ({"counts": "sample,taxon,count\ns,a,1\n"}, "no column 'label'. Its columns are"),
        ({"counts": "sample,label,count,fraction\ns,a,1,1\ns,b,5,1/8\n"}, "scale up"),
        ({"counts": {"Perla": 1}, "reference": "label,count\nPerlidae,1\n"}, "give its family"),
        ({"counts": "sample,label,count,fraction\ns,a,10,\ns,b,50,1/8\n"}, "row 2: .* every row"),
        ({"counts": "sample,label,count,fraction\ns,a,1,1\nt,b,5,coarse\n"}, "row 3: 'coarse'"),
        ({"limits": "index,class,from\nept_share,a,0\nept_share,b,50\n"}, "0.5 or 50%"),
        ({"by": "site"}, "needs the site"),
        ({"by": "reach"}, "a column of a --samples table"),
        ({"rarefy": 0}, "number of individuals"),
        ({"scores": "label,score\nElmidae,5\n"}, "No label is of"),
        ({"scores": "label,score\nBaetidae,5\nX+baetidae,4\n"}, "twice"),
        ({"scores": "label,score\nElmidae,5\nElminthidae,4\n"}, "different scores"),
        ({"reference": "label,share\nBaetidae,0.4\n"}, "adds up to 0.4"),
        ({"limits": "index,class,from\npma,a,0\npma,b,0.5\n"}, "needs --reference"),
        ({"limits": "index,class,from\naspt,a,5\n"}, "one class only"),
        ({"taxonomy": TAXONOMY}, "no row for 'Baetidae'"),
    ],
)
def test_bad_input_is_refused(assess, tmp_path, options, message):
    with pytest.raises(TaxasieveError, match=message):
        assess(**{"counts": {"Baetidae": 1}} | options)
    assert not list(tmp_path.glob("i*.*"))


def test_names_stay_text(assess, tmp_path):
    assess("sample,label,count\n=1+1,<b>x</b>,2\n")
    assert "<b>x" not in (tmp_path / "i.html").read_text()
    assert "\n'=1+1," in (tmp_path / "i.csv").read_text()
