import numpy as np

from taxasieve.prediction.cascade import gather
from taxasieve.prediction.model_folder import Cascade, SecondLook


def scorer(table, asked=None):
    """Answers from a table of (image, view)."""
    table = np.array(table, np.float32)

    def score(rows, view):
        if asked is not None:
            asked.append(rows.tolist())
        return table[rows, view][:, None], np.zeros(len(rows))

    return score


def test_without_a_band_every_view_counts_equally():
    evidence = gather(np.arange(2), [scorer([[1, 2, 6], [0, 9, 0]])], None, Cascade(views=3))
    assert np.allclose(evidence.scores[:, 0], [3, 3])


def test_views_stop_once_the_mean_has_left_the_narrowing_band():
    # Around 10, the band reaches 3 after one view, 1.73 after two and 1 after three.
    views = [[6, 10, 10, 10], [8, 8, 30, 30], [12, 11, 11, 0], [9, 10, 11, 14]]
    asked = []
    cascade = Cascade(views=4, recheck=(7, 13))
    evidence = gather(np.arange(4), [scorer(views, asked)], None, cascade)
    assert asked == [[0, 1, 2, 3], [1, 2, 3], [2, 3], [3]]
    assert np.allclose(evidence.scores[:, 0], [6, 8, 34 / 3, 11])


def test_what_the_gate_rejects_keeps_its_score_and_costs_nothing_more():
    asked = []
    member, gate = scorer([[5, 7], [5, 7]], asked), scorer([[-1], [1]])
    evidence = gather(np.arange(2), [member], gate, Cascade(views=2, gate_level=0))
    assert asked == [[1], [1]]
    assert evidence.scores[:, 0].tolist() == [-1, 6]
    assert evidence.passed.tolist() == [False, True]


def test_a_class_that_leads_clearly_gets_no_further_view():
    # The lead may be 3 after one view, and 1.5 after two.
    table = np.float32(
        [[[0, 4, 9]] * 3, [[0, 7, 9], [0, 7, 9], [9, 0, 0]], [[1, 0, 0]] * 2 + [[1, 6, 0]]]
    )
    asked = []

    def member(rows, view):
        asked.append(rows.tolist())
        return table[rows, view], np.zeros(len(rows))

    evidence = gather(np.arange(3), [member], None, Cascade(views=3, lead=3))
    assert asked == [[0, 1, 2], [1, 2], [2]]
    assert evidence.scores.argmax(1).tolist() == [2, 2, 1]


def test_only_doubtful_images_get_a_second_look_which_is_weighed_in():
    first = np.array([[5, 0], [1, 0], [0, 2]], np.float32)
    asked = []

    def second(rows, view):
        asked.append((rows.tolist(), view))
        return np.tile(np.float32([0, 6]), (len(rows), 1)), np.full(len(rows), 9.0)

    def member(rows, view):
        return first[rows - 10], np.ones(len(rows))

    cascade = Cascade(second_look=SecondLook(lead=3, weight=0.25))
    evidence = gather(np.arange(10, 13), [member], None, cascade, second)
    assert asked == [([11, 12], 0)]
    assert evidence.scores.tolist() == [[5, 0], [0.75, 1.5], [0, 3]]
    assert evidence.novelty.tolist() == [1, 1, 1]
