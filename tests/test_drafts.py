"""`ebm init`: an unedited draft is right, or it is refused."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from running import ebm
from tabling import followed, typed

import ebmlib
from ebmlib import InputError


@pytest.fixture
def init(tmp_path):
    def run(table):
        table.to_csv(tmp_path / "export.csv", index=False)
        return ebm("init", tmp_path / "export.csv")

    return run


def test_only_measurements_become_biomarkers(init, clinic):
    table, rng = followed(clinic), np.random.default_rng(0)
    person = table.index // 3
    table = table.assign(
        **{"Site Subject ID": "LON-" + table["ID"], "MRI ID": [f"scan{n}" for n in table.index]},
        Centre="Name" + table["ID"],
        x1=table["DX"].map({"CN": 10, "MCI": 20, "AD": 30}),
        x2=rng.integers(2, size=270),
        x3=rng.normal(size=90)[person],
        x4=table["Month"] * 30.4 + rng.normal(size=270),
        x5=table.index + 1000,
        x6=table["B"] / 1000,
        x7=rng.integers(10**7, 10**8, 270),
        x8=rng.choice([0, 1, 2, 3, 4, 9], 270),
        Tau_m12=table["Tau"] + rng.normal(size=270),
    ).rename(columns={"ID": "Kennung"})
    text = init(table).out
    cohort = ebmlib.load_cohort(tomllib.loads(text))
    assert list(cohort.study.biomarkers) == ["A", "B", "Tau"]
    assert cohort.study.columns.covariates == ["Age", "Site"]
    assert len(cohort.X) == 90
    assert "# [biomarkers.x1]  # it is a copy of the diagnosis" in text
    assert "P00" not in text


@pytest.mark.parametrize("name", ["NACCID", "Kennung"])
@pytest.mark.parametrize(
    ("clock", "keys"),
    [
        (lambda t: t, {"months": "Month"}),
        (lambda t: t.assign(Day=t.pop("Month") * 30), {"time": "Day", "time_unit": "days"}),
        (lambda t: t.drop(columns="Month"), {"time": "Age", "time_unit": "years"}),
    ],
)
def test_subjects_and_their_clock_are_found(init, clinic, name, clock, keys):
    draft = tomllib.loads(init(clock(followed(clinic).rename(columns={"ID": name}))).out)
    assert draft["columns"].items() >= (keys | {"subject": name}).items()
    assert len(ebmlib.load_cohort(draft).X) == 90


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda t: t.assign(DX=t["DX"].map({"CN": 1, "MCI": 9, "AD": 3})),
            "control: list at least",
        ),
        (lambda t: typed(t, "DX", "Converted"), "doesn't list"),
        (lambda t: typed(t, "A", -4), "looks like a code"),
        (lambda t: followed(t).drop(columns=["Month", "Age"]), "a duplicate"),
    ],
)
def test_a_draft_with_something_to_settle_is_refused(init, clinic, spoil, message):
    text = init(spoil(clinic)).out
    assert "TO DO:" in text
    with pytest.raises(InputError, match=message):
        ebmlib.load_cohort(tomllib.loads(text))


def test_wide_and_long_tables_are_named(init, clinic):
    wide = followed(clinic).pivot(index="ID", columns="Month", values=["DX", "A", "B"])
    wide.columns = [f"{name}.{month // 12 + 1}" for name, month in wide]
    assert "wide format" in init(wide.reset_index()).err
    assert "long format" in init(clinic.melt(["ID", "DX"], ["A", "B", "Tau"])).err
    assert "long format" in init(followed(clinic).melt(["ID", "Month", "DX"], ["A", "B"])).err


def test_a_long_tail_is_logged_but_never_a_rating(init, clinic):
    tail = np.random.default_rng(0).lognormal(0.5, 0.8, (2, 90))
    draft = tomllib.loads(init(clinic.assign(rating=np.ceil(tail[0]).clip(1, 10), nfl=tail[1])).out)
    assert (draft["biomarkers"]["rating"], draft["biomarkers"]["nfl"]) == ({}, {"log": True})


def test_the_limit_on_biomarkers_is_mentioned(init, clinic, monkeypatch):
    monkeypatch.setattr("ebmlib.study.draft_biomarkers.MAX_BIOMARKERS", 2)
    assert "there are 3, and the limit is 2 biomarkers" in init(clinic).out


def test_a_workbook_with_two_tables_needs_its_sheet(clinic, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        clinic.to_excel(book, sheet_name="Old", index=False)
        clinic.drop(columns="Site").to_excel(book, sheet_name="New", index=False)
    assert "Say which, with --sheet" in ebm("init", tmp_path / "book.xlsx").err
    draft = tomllib.loads(ebm("init", tmp_path / "book.xlsx", "--sheet", "new").out)
    assert list(ebmlib.load_cohort(draft).covariates) == ["Age"]


def test_a_table_without_numbers(init, clinic):
    assert "biomarkers" not in tomllib.loads(init(clinic[["ID", "DX", "Site"]]).out)
