"""Labels, numbers and dates, each judged by its whole column."""

import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_properties import seeded

import firth
from firth.classify.labels import Labels
from firth.data.numbers import numbers_in
from firth.data.spellings import classes_of
from firth.data.times import times_in


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,234.50", "2,000", "-3", "1e2", "45%"], [1234.5, 2000, -3, 100, 45]),
        (["1.234,5", "2,000", "0,125", "7 000"], [1234.5, 2, 0.125, 7000]),
        (["1.457 €", "950 €", "12.300 €"], [1457, 950, 12300]),
        (["1.457 €", "2,50 €", "12,- €"], [1457, 2.5, 12]),
        (["$1,457", "$950", "($20)"], [1457, 950, -20]),
        (["1.457", "3.800", "5.000"], [1.457, 3.8, 5]),
        (["1.457", "0.500", "3"], [1.457, 0.5, 3]),
        (["1.457", "1.000.000", "3"], [1457, 1e6, 3]),
        (["12,34,567.5", "CHF 1'234.50", "EUR 3"], [1234567.5, 1234.5, 3]),
    ],
)
def test_numbers_are_read_as_their_column_writes_them(cells, numbers):
    assert numbers_in(cells, str).tolist() == numbers


@pytest.mark.parametrize(
    "cells",
    [
        ["2023-12-31", "2024-01-02 08:00", "2024-01-02T10:00:00+01:00", "2024-01-02T09:30:00Z"],
        ["31/12/2023", "02/01/2024", "1/2/2024 9:05", "01/02/2024 10:00"],
        ["12/31/23", "1/2/24 12:10 AM", "1/2/24 11:00 AM", "1/2/24 1:00 PM"],
        ["31.12.2023", "2 Jan 2024", "Feb 1, 2024", "Fri, 01 Mar 2024 10:00:00 +0000"],
        ["9", "10", 11.5, "1700000000"],
        ["21-12-30", "22-01-31", "22-02-12", "22-03-01"],
        ["30-12-21", "31-01-22", "12-02-22", "01-03-22"],
        ["31122021", "12022022", "1032022"],
        [20211231, 20220212, 20220301],
        ["11.2021", "12.2021", "02.2022", 3.2022],
        ["1. März 2024", "2 avr. 2024", "3 de mayo de 2024", "1. Okt. 2024"],
        ["2021-12", "2022-02", "2022-10"],
        ["30/Dec/21 9:00 AM", "30/Dec/21 1:00 PM", "12/Feb/22 3:04 PM"],
        ["2021年12月30日", "2022年2月1日"],
    ],
)
def test_times_keep_their_order(cells):
    assert (np.diff(times_in(cells, str)) > 0).all()


@pytest.mark.parametrize(
    ("read", "cells", "message"),
    [
        (numbers_in, ["12", "1,234"], "^1: the comma in '1,234'"),
        (numbers_in, ["12", "inf"], "^1: 'inf' is not a number"),
        (times_in, ["01/02/2024", "02/01/2024"], "the day or the month may come first"),
        (numbers_in, ["950", "1.457"], "^1: the point in '1.457'"),
        (numbers_in, ["1.5", "2.25", "3,5"], "^2: '3,5' has another decimal mark"),
        (times_in, ["22-02-21", "21-02-22"], "the day or the year may come first"),
        (times_in, ["01022022", "02012022"], "the day or the month may come first"),
        (times_in, ["13/01/2024", "01/13/2024"], "^1: '01/13/2024' is not a time"),
        (times_in, ["2024-01-01", ""], "^1: '' is not a time"),
    ],
)
def test_what_could_mean_two_things_or_nothing_is_refused(read, cells, message):
    with pytest.raises(firth.FirthError, match=message):
        read(cells, str)


@settings(seeded)
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1),
    st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]),
    st.sampled_from(["{}", "{} €", "${}"]),
)
def test_any_amounts_come_back_from_any_convention(cents, marks, form):
    swap = str.maketrans(",.", marks)
    cells = [form.format(f"{cent / 100:,.2f}".translate(swap)) for cent in cents]
    assert numbers_in(cells, str).tolist() == [cent / 100 for cent in cents]


@settings(seeded)
@given(
    st.lists(st.dates(datetime.date(2019, 1, 1), datetime.date(2021, 12, 31)), min_size=2),
    st.sampled_from(
        ["%y-%m-%d", "%d-%m-%y", "%m/%d/%y", "%d.%m.%Y", "%d%m%Y", "%Y%m%d", "%y%m%d", "%d %b %y"]
    ),
)
def test_dates_are_put_in_order_or_refused(dates, form):
    try:
        times = times_in([date.strftime(form) for date in dates], str)
    except firth.FirthError as error:
        assert "may come first" in str(error)
    else:
        assert [dates[i] for i in np.argsort(times)] == sorted(dates)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("1.1 1.10 1.2", "1.1 1.10 1.2"),
        ("1 1.0 1.1 1.10 1.5 1.50", "1 1.0 1.1 1.10 1.5 1.50"),
        ("1 1.0 2.00 2 1.5 1.50", "1 2 1.5"),
        ("7 007", "7 007"),
        ("billing Billing Billing BILLING login", "Billing login"),
        ("Y y y Y N n N n", "Y N"),
        ("HR hr HR IT IT", "HR IT"),
        ("A a A a B b", "A a B b"),
    ],
)
def test_spellings_are_one_class_unless_they_are_codes_or_tags(labels, classes):
    found = classes_of([label] for label in labels.split())
    assert sorted(same[0] for same in found) == sorted(classes.split())


def test_two_spellings_in_one_row_are_two_labels():
    assert len(classes_of([["Apple", "apple"], ["pear"]])) == 3


@settings(seeded)
@given(st.lists(st.tuples(st.sampled_from(["billing", "log in", "größe"]), st.integers(0, 3))))
def test_case_and_spacing_never_change_the_classes(rows):
    ways = [str, str.upper, str.title, lambda name: f" {name.replace(' ', '  ')} "]
    spelled = [[ways[way](name)] for name, way in rows]
    labels = Labels.of(spelled, "single")
    columns = {(name, labels.column(row[0])) for (name, _), row in zip(rows, spelled, strict=True)}
    assert len(columns) == len(labels.values) == len({name for name, _ in rows})


@settings(seeded)
@given(st.sets(st.tuples(st.integers(1, 3), st.integers(1, 30)), min_size=1))
def test_the_codes_of_sections_stay_apart(sections):
    codes = [[f"{chapter}.{section}"] for chapter, section in sections]
    labels = Labels.of(codes, "single")
    assert sorted(labels.values) == sorted(code for (code,) in codes)
    assert labels.column("1.100") is None
