import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from ideology_lens import track
from ideology_lens.space import PerspectiveSpace, narratives


def test_narratives_recover_the_hidden_groups_largest_first(space, test):
    rows = test.drop([0, 1, 2, 8])
    found = narratives(space, rows.text, examples=2)
    assert adjusted_rand_score(rows.label, found.texts.narrative) == 1
    assert list(found.summary.label) == ["east", "middle", "west"]
    assert list(found.summary["size"]) == [8, 7, 5]
    east = rows.text[rows.label == "east"].to_numpy()
    distances = np.linalg.norm(space.embed(east) - space.embed(east).mean(0), axis=1)
    assert found.summary.typical[0] == list(east[distances.argsort()[:2]])
    assert [len(cluster.x) for cluster in found.plot().data] == list(found.table["size"])
    assert len(narratives(space, rows.text, n=5).summary) == 5
    with pytest.raises(ValueError, match="too few"):
        narratives(space, ["elm"] * 9)


def test_track_averages_within_periods(space, test):
    dates = test.label.map({"west": "2024-03-31", "middle": "2024-01-05", "east": "2024-03-01T10:00+01:00"})
    course, positions = track(space, test.text, dates), space.position(test.text)
    assert list(course.periods.index) == [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-03-01")]
    march, members = course.periods.iloc[1], positions[test.label != "middle"]
    assert (march["count"], march.share_west, march.share_middle) == (16, 0.5, 0)
    assert march.position == pytest.approx(members.mean())
    assert march.standard_error == pytest.approx(members.std(ddof=1) / 4)
    low, high = stats.ttest_1samp(members, 0).confidence_interval()
    assert (march.low, march.high) == pytest.approx((low, high))
    assert course.plot().data[0].error_y.array[1] == pytest.approx((high - low) / 2)
    assert list(course.plot().data[0].y) == list(course.periods.position)


def test_whole_numbers_are_years(space):
    assert list(track(space, ["elm", "wind"], [1997, 1987]).periods.index.year) == [1987, 1997]


@pytest.mark.parametrize(
    ("dates", "message"),
    [(["2024-01-01"], "1 dates"), (["2024-01-01", "03/04/2024"], "row 1"), ([None, "2024"], "row 0")],
)
def test_missing_and_ambiguous_dates_are_refused(space, dates, message):
    with pytest.raises(ValueError, match=message):
        track(space, ["elm", "wind"], dates)


def test_the_plot_shows_clusters_and_the_path(space, train, order):
    traces = {trace.name: trace for trace in space.plot("elm", path=[[0, 1], [2, 3.5]]).data}
    assert list(traces) == [*order, "centres", "texts", "search"]
    np.testing.assert_allclose(traces["east"].x, space.training_.x[40:], atol=1e-6)
    assert list(traces["search"].y) == [1, 3.5]
    with pytest.raises(ValueError, match="array of points"):
        space.plot(path="plane.html")


def test_markup_in_texts_and_labels_stays_text(encoder, train):
    texts, labels = train.text + " <a href='x'>", "<a>" + train.label
    space = PerspectiveSpace(encoder).fit(texts, labels)
    for figure in space.plot(texts), track(space, texts, [2024] * len(texts)).plot():
        assert "<a" not in str(figure.to_dict())
        assert "&lt;a" in str(figure.to_dict())
    for result in space.evaluate(texts, labels), narratives(space, texts):
        assert "<a" not in result._repr_html_() + str(result.plot().to_dict())


def test_an_evaluation_says_when_texts_were_not_held_out(space, train, test):
    assert "Not held out" not in repr(space.evaluate(test.text, test.label))
    mixed = pd.concat([test, train[:3]])
    found = space.evaluate(mixed.text, mixed.label)
    assert "3 texts were trained on" in repr(found)
    np.testing.assert_allclose(np.ravel(found.plot().data[1].z), found.table["after_mean"])
