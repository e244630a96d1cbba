import json

import cv2
import numpy as np
import polars as pl
import pytest
from detection_data import SETTINGS, draw

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.studies.detection import trials
from taxasieve.studies.detection.rounds import draw_rounds
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.data.splits import TEST
from taxasieve.training.recipes import resolve

OPTIONS = {
    "config": SETTINGS,
    "sets": 1,
    "seeds": 2,
    "methods": ["default", "random"],
    "threads": 1,
}


@pytest.fixture(scope="module")
def whoi(tmp_path_factory):
    """WHOI-Plankton's layout. Blocks appear only in the last year."""
    folder, rng = tmp_path_factory.mktemp("whoi"), np.random.default_rng(0)
    for year, kinds in ((2006, ()), (2014, ("block",))):
        for index, kind in enumerate(("ring", "cross", "bar", "dot", *kinds)):
            (folder / str(year) / kind).mkdir(parents=True)
            for roi in range(60):
                name = f"IFCB1_{year}_{160 + roi % 6}_000036_{100 * index + roi + 1:05}.png"
                cv2.imwrite(str(folder / str(year) / kind / name), draw(kind, rng))
    return folder


def test_a_study_by_days_resumes_and_is_not_overwritten(whoi, tmp_path, monkeypatch):
    study = taxasieve.study_detection(whoi, tmp_path, **OPTIONS)
    assert study["shift"] == "days"
    assert [each["novel"] for each in study["rounds"]] == [["block"]] * 2
    assert list(study["methods"]["default"]) == ["1:1", "1:10", "1:50", "1:400", "shift"]
    shift = study["methods"]["default"]["shift"]
    assert shift["recall"]["mean"] > 0.8 and shift["false_alarms_per_1000"]["mean"] < 50
    rows = pl.read_csv(tmp_path / "trials.csv").filter(method="default", test="shift")
    assert shift["macro_f1"] == pytest.approx(
        {"mean": rows["macro_f1"].mean(), "sd": rows["macro_f1"].std()}
    )
    assert "simulated" not in (tmp_path / "report.html").read_text()

    monkeypatch.setattr(trials, "run_trial", None)
    taxasieve.study_detection(whoi, tmp_path, **OPTIONS)
    assert json.loads((tmp_path / "study.json").read_text())["methods"] == study["methods"]
    with pytest.raises(TaxasieveError, match="--overwrite"):
        taxasieve.study_detection(whoi, tmp_path, **OPTIONS, recall=0.9)


def test_without_dates_novel_classes_are_drawn_and_withheld(whoi):
    config = resolve(None, {"data": whoi})
    items = load_labelled(config, 1).items.with_columns(time=pl.lit(None, pl.Datetime))
    design = draw_rounds(items, config, 6, 1)
    assert design.days is None
    assert len({each.config.detector.targets for each in design.rounds}) > 1
    for each in design.rounds:
        assert each.novel and not set(each.novel) & set(each.config.detector.targets)
        assert (each.layout.subsets[items["label"].is_in(each.novel).to_numpy()] == TEST).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["hrad"]}, "Choose from"),
        ({"sets": 1000}, "from 1 to 30"),
        ({"targets": ["rnig"]}, "nearest labels are 'ring'"),
        ({"targets": "rnig"}, "'rnig'.*nearest labels are 'ring'"),
        ({"targets": ["ring", "cross", "bar", "dot"]}, "withhold as novel"),
    ],
)
def test_mistakes_say_what_to_do(whoi, tmp_path, options, message):
    with pytest.raises(TaxasieveError, match=message):
        taxasieve.study_detection(whoi, tmp_path, **OPTIONS | options)
