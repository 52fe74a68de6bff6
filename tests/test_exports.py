"""Exports that spread a visit over several rows, or carry more than one header row."""

import io

import numpy as np
import pandas as pd
import pytest
from running import ebm
from tabling import followed, load, quick_fit

from ebmlib import InputError

DAYS = {"time": "Day", "time_unit": "days", "covariates": ["Age", "Site"]}


def contents(table, columns):
    cohort = load(table, columns)
    return cohort.visits.join(cohort.values).reset_index(drop=True)


def assert_same(table, clean, columns):
    pd.testing.assert_frame_equal(contents(table, columns), contents(clean, columns))


def timed(clinic):
    table = followed(clinic)
    return table.assign(Day=table.pop("Month") * 30)


def split(table, gaps):
    """Tau is measured `gaps` days after the rest, on a row of its own."""
    later = table[["ID", "Tau"]].assign(Day=table["Day"] + gaps, Age=table["Age"] + gaps / 365)
    return pd.concat([table.drop(columns="Tau"), later]).sample(frac=1, random_state=0)


@pytest.mark.parametrize("longest", [0, 90])
def test_tests_on_different_days_are_one_visit(clinic, longest):
    table = timed(clinic)
    gaps = np.random.default_rng(0).integers(longest + 1, size=len(table))
    assert_same(split(table, gaps), table, DAYS)


@pytest.mark.parametrize("months", [(0, 12, 24), (0, 1, 2), (0,)])
@pytest.mark.parametrize("dated", [True, False])
def test_repeated_forms_are_no_visits(clinic, months, dated, tmp_path):
    table = followed(clinic, months)
    forms = table[["ID", "Month"] if dated else ["ID"]].sample(400, replace=True, random_state=0)
    pd.concat([forms.assign(Drug="x"), table]).to_csv(tmp_path / "export.csv", index=False)
    clock = {"time": "Month", "time_unit": "months"} if len(months) > 1 else {}
    assert_same(tmp_path / "export.csv", table, clock)


def test_close_rows_stay_apart_if_they_repeat_a_test_disagree_or_add_nothing(clinic):
    first = clinic.assign(Day=0, Tau=clinic["Tau"].mask(clinic.index < 3))
    later = clinic[:3].assign(Day=20, A=[21.0, None, None], B=np.nan, Tau=[150, 150, None])
    later.loc[1, "DX"] = "AD" if clinic["DX"][1] != "AD" else "CN"
    assert len(load(pd.concat([first, later]), DAYS).visits) == 93
    with pytest.raises(InputError, match=r"a duplicate.*2 in all"):
        load(pd.concat([first, later.assign(Day=0)]), DAYS)


def test_a_split_visit_is_staged_whole(clinic, tmp_path):
    table = timed(clinic)
    quick_fit(load(table, DAYS)).save(tmp_path / "model.json")

    def staged(rows):
        rows.to_csv(tmp_path / "new.csv", index=False)
        out = ebm("stage", tmp_path / "model.json", tmp_path / "new.csv").out
        return pd.read_csv(io.StringIO(out))["stage"].tolist()

    rows = split(table, 11)
    assert staged(rows) == pd.Series(staged(table))[rows.index].tolist()


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "above",
    [
        [{"A": "pg/mL", "B": "mm3", "Tau": "pg/mL"}],
        [{"ID": "Uniprot ID", "A": "P05067", "Tau": "P10636"}, {"ID": "Assay ID", "A": "X1"}, {}],
        [{"ID": "Response ID", "DX": "Diagnosis", "A": "Recall (0-30)", "B": "Q2", "Tau": "Q3"}],
    ],
    ids=["units", "assay", "survey"],
)
def test_more_header_rows_and_an_assays_footer_are_skipped(clinic, above, suffix, tmp_path):
    below = [{}, {"ID": "LOD", "A": 1.5, "B": 2}, {"ID": "Missing freq.", "A": "0%", "B": "3%"}]
    table = pd.DataFrame([*above, *clinic.to_dict("records"), *below], columns=clinic.columns)
    path = tmp_path / f"export.{suffix}"
    (table.to_csv if suffix == "csv" else table.to_excel)(path, index=False)
    assert_same(path, clinic, {})
    assert len(load(path).notes) == 2
    draft = ebm("init", path).out
    assert "TO DO:" not in draft and draft.count("\n[biomarkers.") == 3


@pytest.mark.parametrize("row", [{"A": "lost", "B": "lost", "Tau": "lost"}, {"ID": None}])
def test_a_faulty_first_subject_is_not_taken_for_a_header(clinic, row):
    table = clinic.astype(object)
    table.loc[0, list(row)] = list(row.values())
    with pytest.raises(InputError, match="row 1"):
        load(table)


def test_an_event_with_no_time_describes_the_subject(clinic):
    table, keys = followed(clinic), {"months": "Month", "covariates": ["Site"]}
    table["Month"] = [f"month_{month}_arm_1" for month in table["Month"]]
    enrolled = clinic[["ID", "Site"]].assign(Month="enrollment_arm_1")
    assert_same(pd.concat([enrolled, table.drop(columns="Site")]), table, keys)
    with pytest.raises(InputError, match="'Month', row 1 "):
        load(pd.concat([enrolled.assign(A=20.0), table]), keys)
