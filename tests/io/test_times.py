from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from reading import save

import dicast
from dicast import InputError
from dicast._api.inputs import Inputs
from dicast._io import storage
from dicast._io.options import Layout


def ratings_of(source, repeats=None, earlier=None, **layout):
    inputs = Inputs(source, Layout.of(layout), repeats=repeats)
    return inputs.read(lambda _: None, progress=False, earlier=earlier).ratings


def timed(ratings):
    rows = zip(ratings.item, ratings.rater, ratings.by_rating.time, strict=True)
    return {(ratings.items[i], ratings.raters[r]): time for i, r, time in rows}


def with_times(*times):
    items = [f"i{at}" for at in range(len(times))]
    return pl.DataFrame({"item": items, "rater": "ann", "label": "cat", "when": times})


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-25T14:30:00Z",
        "2024-03-25 14:30",
        "2024-03-25T16:30:00.000+02:00",
        "2024-03-25 09:00:00 -0530",
        "2024-03-25 14:30:00 UTC",
        "Mon Mar 25 07:30:00 PDT 2024",
        "Mon, 25 Mar 2024 14:30:00 GMT",
        "2024/03/25 3:30:00 PM GMT+1",
        "3/25/2024 2:30 pm",
        "25/03/24 14:30",
        "25.03.2024, 14:30:00",
        "March 25th, 2024 at 14:30",
        "25-Mar-24 14:30",
        "1711377000",
        "1711377000000",
        "45376.6041666667",
        1711377000,
        datetime(2024, 3, 25, 14, 30, tzinfo=UTC),
    ],
)
def test_one_moment_in_many_forms(text):
    ratings = ratings_of(with_times(text), time="when")
    assert (ratings.time_kind, *ratings.by_rating.time) == ("date", utc(2024, 3, 25, 14, 30))


@pytest.mark.parametrize(
    ("texts", "kind", "values"),
    [
        (["3", "10", "", "NA"], "number", [3, 10, np.nan, np.nan]),
        (["week 3", "Week 10", "week2"], "number", [3, 10, 2]),
        (["batch-1", "batch-2"], "number", [1, 2]),
        (["01/02/2024", "13/02/2024"], "date", [utc(2024, 2, 1), utc(2024, 2, 13)]),
        (["01/02/2024", "01/13/2024"], "date", [utc(2024, 1, 2), utc(2024, 1, 13)]),
        (["01.02.2024", "20240203"], "date", [utc(2024, 2, 1), utc(2024, 2, 3)]),
        (["2024-W02", "2024-02"], "date", [utc(2024, 1, 8), utc(2024, 2, 1)]),
        (["Jan 2024", "Feb 2024"], "date", [utc(2024, 1, 1), utc(2024, 2, 1)]),
        (["2024-01-01 12:05 AM"], "date", [utc(2024, 1, 1, 0, 5)]),
    ],
)
def test_a_column_is_read_as_a_whole(texts, kind, values):
    ratings = ratings_of(with_times(*texts), time="when")
    assert ratings.time_kind == kind
    np.testing.assert_array_equal(ratings.by_rating.time, values)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (
            ["01/01/2024", "01/02/2024"],
            "'01/02/2024' in the column 'when' at position 1, where eit",
        ),
        (["13/01/2024", "01/14/2024"], "not a date"),
        (["2024-01-01", "2024-02-30"], "'2024-02-30'"),
        (["1", "2", "soon"], "'soon'"),
        (["week 1", "day 2"], "'week 1'"),
        (["Jan 3"], "'Jan 3'"),
        (["14:30"], "'14:30'"),
        (["", ""], "no time anywhere"),
    ],
)
def test_unclear_times_are_refused(texts, message):
    with pytest.raises(InputError, match=message):
        ratings_of(with_times(*texts), time="when")


def test_a_plain_table_has_times_only_when_asked():
    table = with_times("2024-01-01").rename({"when": "time"})
    assert (ratings_of(table).by_rating.time, ratings_of(table).time_kind) == (None, None)
    with pytest.raises(InputError, match="no column 'date', which --time"):
        ratings_of(table, time="date")
    with pytest.raises(InputError, match="no column of times"):
        ratings_of([[0, 1]], time="date")
    with pytest.raises(InputError, match=r"--time .* is for 'dicast fit'"):
        dicast.score(table, time="time")


def test_a_wide_workbook_has_a_time_for_each_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "w.xlsx", {"default_date_format": "d/m/yy"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["seen", "photo", "ann", "bob"])
        for day in (1, 2):
            sheet.write_row(day, 0, [datetime(2024, 3, day).date(), f"p{day}", "cat", "cat"])
    found = timed(ratings_of(tmp_path / "w.xlsx", time="seen"))
    assert found == {(f"p{d}", who): utc(2024, 3, d) for d in (1, 2) for who in ("ann", "bob")}


STAMP = "2024-03-25T14:30:00Z"
RESULT = [{"from_name": "c", "value": {"choices": ["x"]}}]
TASK = {"id": 1, "data": {"week": 4}, "created_at": "2020-01-01"}
STUDIO = [{**TASK, "annotations": [{"completed_by": 1, "created_at": STAMP, "result": RESULT}]}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", STUDIO),
        ("a.csv", f"id,annotation_id,annotator,created_at,lead_time,label\n1,1,1,{STAMP},2,x"),
        ("a.csv", "HITId,WorkerId,SubmitTime,Answer.q\nh,w,Mon Mar 25 07:30:00 PDT 2024,x"),
        ("a.csv", f"INPUT:a,OUTPUT:q,ASSIGNMENT:worker_id,ASSIGNMENT:started\na,x,w,{STAMP}"),
        (
            "0/a.json",
            {"answers": [{"workerId": "w", "submissionTime": STAMP, "answerContent": {"q": "x"}}]},
        ),
        (
            "a.jsonl",
            [{"_input_hash": 1, "_task_hash": 2, "answer": "accept", "_timestamp": 1711377000}],
        ),
        (
            "a.csv",
            "classification_id,user_name,created_at,subject_ids,annotations\n"
            '1,w,2024-03-25 14:30:00 UTC,5,"[{""task"":""T0"",""value"":""x""}]"',
        ),
    ],
)
def test_exports_bring_their_own_times(name, content, tmp_path):
    ratings = ratings_of(save(tmp_path / name, content))
    assert (ratings.time_kind, *ratings.by_rating.time) == ("date", utc(2024, 3, 25, 14, 30))


def test_an_export_takes_another_column_and_survives_unclear_times(tmp_path):
    path = save(tmp_path / "a.json", STUDIO)
    assert list(ratings_of(path, time="week").by_rating.time) == [4]
    assert list(ratings_of(path, time="created_at").by_rating.time) == [utc(2024, 3, 25, 14, 30)]
    path = save(tmp_path / "a.csv", "HITId,WorkerId,SubmitTime,Answer.q\nh,w,1/2/2024,x")
    assert ratings_of(path).time_kind is None


REPEATS = "item,rater,label,week\nb,ann,x,1\nb,ann,y,3\nb,ann,x,2\nb,bob,y,4\na,ann,x,5\na,bob,x,6"


@pytest.mark.parametrize(
    ("repeats", "weeks"),
    [("keep", [5, 6, 1, 2, 3, 4]), (None, [5, 6, 1, 3, 4]), ("last", [5, 6, 2, 4])],
)
def test_times_stay_with_their_rows_and_order_the_repeats(repeats, weeks, tmp_path):
    path = save(tmp_path / "r.csv", REPEATS)
    ratings, by_row = ratings_of(path, repeats, time="week"), ratings_of(path, repeats).by_rater
    assert list(ratings.by_rating.time) == weeks
    assert (*ratings.by_rater.repeated, *ratings.by_rater.repeated_same) == (2, 0, 1, 0)
    assert (*by_row.repeated, *by_row.repeated_same) == (2, 0, 0, 0)


def test_a_start_joins_times_and_counts_no_repeat_twice(tmp_path):
    path = save(tmp_path / "r.csv", REPEATS)
    old = ratings_of(path, "last", time="week")
    new = save(tmp_path / "n.csv", "item,rater,label,on\nc,ann,x,2024-01-01\nc,ann,x,2024-01-02")
    joined = ratings_of(new, earlier=old)
    np.testing.assert_array_equal(joined.by_rating.time, [5, 6, 2, 4, np.nan])
    assert (*joined.by_rater.repeated, *joined.by_rater.repeated_same) == (3, 0, 2, 0)
    assert list(ratings_of(path, earlier=old).by_rater.repeated) == [2, 0]
    assert ratings_of(with_times("1")).by_rater.repeated is None
    with pytest.raises(InputError, match="times are numbers, and the new ones are dates"):
        ratings_of(new, earlier=old, time="on")


@pytest.mark.parametrize("model", ["auto", "ibcc", "majority"])
def test_times_are_stored_and_change_no_label(model, tmp_path):
    table = dicast.simulate(items=60, raters=4, classes=3, per_item=3, seed=1).ratings
    table = pl.concat([table, table.head(9)]).with_row_index("week")
    plain, dated = (
        dicast.fit(table, model=model, repeats="keep", sweeps=40, progress=False, time=time)
        for time in (None, "week")
    )
    assert plain.labels.equals(dated.labels)
    assert dated.predict(table, time="week").equals(plain.predict(table))
    storage.write_fit(tmp_path / "fit.nc", dated._fit)
    with storage.opened(tmp_path / "fit.nc") as file:
        assert file.attrs["dicast_format_version"] == 5
    stored = dicast.load(tmp_path / "fit.nc")._fit.ratings
    assert (stored.time_kind, stored.by_rater.repeated_same.sum()) == ("number", 9)
    np.testing.assert_array_equal(stored.by_rating.time, dated._fit.ratings.by_rating.time)
