import numpy as np
import polars as pl
import pytest

from taxasieve.prediction.model_folder import SecondLook
from taxasieve.prediction.second_look import look_again, seen_together, whole_individuals


def leads(*values):
    """Evidence for two classes, of which the first leads by these."""
    return np.float32([values, [0] * len(values)]).T


def looked(first, second, together, **look):
    asked = []
    scores = look_again(
        first,
        np.array(together),
        lambda rows: asked.append(rows.tolist()) or second[rows],
        SecondLook(
            **{"lead": 3, "weight": 0.5, "specimen_lead": 2, "sure_lead": 4, "dissent": 1} | look
        ),
    )
    return scores[:, 0].tolist(), asked


def test_a_clear_specimen_gets_no_second_look_though_one_image_is_doubtful():
    # The single image is as clear as the specimen, but needs a lead of 3.
    scores, asked = looked(leads(4.5, 0.5, 2.5), leads(9, 9, 8.5), [0, 0, 1])
    assert (scores, asked) == ([4.5, 0.5, 5.5], [[2]])


def test_the_clearest_image_is_seen_first_and_the_rest_share_what_it_showed():
    # After one of four, 4 x sqrt(3/4) = 3.46 is needed, and (1 + 9) / 2 is more.
    scores, asked = looked(leads(0, 3, 1, 0), leads(-50, 9, -50, -50), [0] * 4)
    assert (scores, asked) == ([4.5, 6, 5, 4.5], [[1]])


def test_an_image_that_may_show_another_animal_is_seen_though_the_specimen_is_sure():
    scores, asked = looked(leads(-0.5, 4.5, 2, -2), leads(-50, 9, -50, -8), [0] * 4)
    assert (scores, asked) == ([4.25, 6.75, 5.5, -5], [[1], [3]])


def test_looking_goes_on_until_the_images_left_could_hardly_change_the_answer():
    # The leads are 3, 1.5 and 1.5, where 3.46, 2 and 1.15 are needed.
    scores, asked = looked(leads(2, 1.5, 0.5, 0), leads(5, -1, 2, -50), [0] * 4)
    assert (scores, asked) == ([3.5, 0.25, 1.25, 1], [[0], [1], [2]])


def test_a_specimen_that_stays_doubtful_is_seen_whole_in_any_order():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 30, 4)).astype(np.float32)
    together, order = np.arange(30) % 5, rng.permutation(30)
    whole, _ = looked(first, second, together, sure_lead=1e9)
    assert whole == pytest.approx((first + second)[:, 0] / 2, abs=1e-6)
    spared, asked = looked(first, second, together, sure_lead=0.5)
    again, _ = looked(first[order], second[order], together[order], sure_lead=0.5)
    assert sum(map(len, asked)) < 30 and again == pytest.approx(np.array(spared)[order], abs=1e-6)


def test_individuals_are_specimens_of_one_sample_or_single_ids_and_huge_ones_are_parted():
    items = pl.DataFrame(
        {
            "id": list("abcdee"),
            "sample": list("xxyxxx"),
            "specimen": ["s", None, "s", "s", None, None],
        }
    )
    assert seen_together(items).tolist() == [0, 1, 2, 0, 3, 3]
    assert [each.tolist() for each in whole_individuals(items, 1)] == [[0, 3], [1], [2], [4, 5]]
    heap = pl.DataFrame({"id": map(str, range(300)), "sample": "x", "specimen": "s"})
    assert np.bincount(seen_together(heap)).tolist() == [128, 128, 44]
