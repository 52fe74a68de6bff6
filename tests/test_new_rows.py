"""Staging new patients with a saved model."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from running import ebm
from tabling import followed, load, quick_fit, study, typed

import ebmlib
from ebmlib import FitWarning, InputError
from ebmlib.readers.plausibility import outline

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def stage(clinic, tmp_path):
    """Stages a table, a file or a text with tmp_path/model.json, at first fitted to the clinic."""
    quick_fit(load(clinic, markers={"B": {"missing": [-4]}})).save(tmp_path / "model.json")

    def run(table, *options, model=tmp_path / "model.json"):
        path = table if isinstance(table, Path) else tmp_path / "new.csv"
        if path is not table:
            path.write_text(table if isinstance(table, str) else table.to_csv(index=False), "utf-8")
        result = ebm("stage", model, path, *options)
        assert (result.status, bool(result.out)) in [(0, True), (2, False)]
        if result.out:
            result.rows = pd.read_csv(io.StringIO(result.out), dtype={"subject": str})
        return result

    return run


def test_from_a_table_to_staged_new_rows(stage, clinic, tmp_path):
    clinic.to_excel(tmp_path / "export.xlsx", index=False)
    draft = ebm("init", tmp_path / "export.xlsx").out.replace('model = "joint"', 'model = "paper"')
    (tmp_path / "study.toml").write_text(draft, encoding="utf-8")
    fitted = ebm("fit", tmp_path / "study.toml", "--out", tmp_path / "model.json")
    assert "90 subjects" in fitted.out
    assert "P0" not in fitted.out + (tmp_path / "model.json").read_text()

    staged = stage("tau;id;B;A\n100;=1+1;3000;20,1\n250;007;2500;23\n;empty;;\n")
    columns = "subject stage stage_low stage_high n_observed conformity progress"
    assert list(staged.rows) == columns.split()
    assert staged.rows[["subject", "stage", "n_observed"]].fillna(-1).to_numpy().tolist() == [
        ["'=1+1", 0, 3],
        ["007", 3, 3],
        ["empty", -1, 0],
    ]
    assert staged.rows["progress"][:2].tolist() == pytest.approx([0, 3], abs=0.3)
    assert "1 row(s) have no measurement" in staged.err


@pytest.mark.parametrize(
    ("column", "slips"), [("B", [0]), ("B", [2.9] * 30), ("A", [79]), ("Tau", [0.1, 1e5])]
)
def test_a_wild_value_moves_no_stage(stage, clinic, tmp_path, column, slips):
    wild, blank = typed(clinic, column, *slips), typed(clinic, column, *[np.nan] * len(slips))
    result, expected = stage(wild), stage(blank)
    assert result.out == expected.out
    assert f"'{column}' has {len(slips)} value(s) far outside all training data" in result.err
    assert stage(wild, "--trust-units").rows["n_observed"].eq(3).all()

    model = ebmlib.load(tmp_path / "model.json")
    with pytest.warns(FitWarning, match="far outside"):
        assert model.predict(wild).tolist() == expected.rows["stage"].tolist()
    cohort = ebmlib.load_cohort(study(), wild, model)  # as `ebm run --model` does
    assert cohort.stages(model)["stage"].tolist() == expected.rows["stage"].tolist()
    assert "far outside" in cohort.notes[0]


@pytest.mark.parametrize("kind", ["paper", "joint"])
def test_a_format_1_model_sets_wild_values_aside_too(kind):
    model = ebmlib.load(FIXTURES / f"format_1_{kind}.json")
    rows = pd.read_csv(FIXTURES / "format_1_rows.csv")
    with pytest.warns(FitWarning, match="'B' has 1 value"):
        staged = model.stage(typed(rows, "B", 0))
    pd.testing.assert_frame_equal(staged, model.stage(typed(rows, "B", np.nan)))


@pytest.mark.parametrize(("n_rows", "factor"), [(1, 1e-3), (9, 1000), (9, 0.5), (90, 0.5)])
def test_a_column_in_other_units_is_refused(stage, clinic, tmp_path, n_rows, factor):
    table = clinic.assign(B=clinic["B"] * factor)[:n_rows]
    assert "'B' seems to be in other units" in stage(table).err
    assert stage(table, "--trust-units").status == 0
    with pytest.raises(InputError, match="other units") as refusal:
        ebmlib.load_cohort(study(), table, ebmlib.load(tmp_path / "model.json"))
    assert "--" not in str(refusal.value)


def test_what_if_rows_are_flagged_and_not_refused(stage, tmp_path):
    model = ebmlib.load(tmp_path / "model.json")
    with pytest.warns(FitWarning, match="left out"):
        assert model.stage({"A": 20, "B": 3e6, "Tau": 100})["n_observed"].item() == 2
    with pytest.warns(FitWarning, match="rows have no other"):
        assert model.predict({"A": 400, "B": np.nan, "Tau": np.nan}).item() > 0


def test_a_training_outlier_is_staged_flagged_and_not_saved(stage, clinic, tmp_path):
    table = typed(clinic, "A", 61.37)
    with pytest.warns(FitWarning, match="1 outlying"):
        quick_fit(load(table)).save(tmp_path / "model.json")
    result = stage(table)
    assert result.rows["stage"].notna().all()
    assert "when the model was fitted: 'A' has 1 outlying" in result.err
    assert "far outside all training data" in result.err
    saved = dict(json.loads((tmp_path / "model.json").read_text())["model"]["ranges"])
    assert max(saved["A"]) < 50


@given(st.integers(0, 1000))
def test_the_fences_hold_new_values_and_hide_the_extremes(seed):
    rng, groups = np.random.default_rng(seed), np.arange(300) % 3
    for shape in (lambda z: z, lambda z: 50 + 4 * z, lambda z: np.exp(z / 2)):
        values, fresh = shape(rng.normal(groups, 1, (2, 300)))
        usual = outline(values, groups)
        assert not usual.excludes(fresh).any()
        values[values.argmax()] *= 1.3
        moved = outline(values, groups)
        assert (moved.floor, moved.ceiling) == (usual.floor, usual.ceiling)


def test_codes_are_caught_whatever_else_is_declared_or_trusted(stage, clinic):
    assert stage(typed(clinic, "B", -4)).rows["n_observed"][0] == 2
    coded = typed(clinic, "B", -999)
    assert "--missing 'B=-999'" in stage(coded, "--trust-units").err
    assert stage(coded, "--missing", "-999").rows["n_observed"][0] == 2
    both = typed(typed(clinic, "A", 88), "Tau", 88)
    assert stage(both, "--missing", "A=88").rows["n_observed"][0] == 2


def test_an_spss_value_labelled_refused(stage, clinic, tmp_path):
    table, path = typed(clinic, "A", 97).astype({"A": float}), tmp_path / "new.sav"
    pyreadstat.write_sav(table, str(path), variable_value_labels={"A": {97: "Refused"}})
    assert "'97' ('Refused') looks like a code" in stage(path).err
    with pytest.raises(InputError, match="Refused"):
        load(path)


def test_head_size_is_filled_from_the_subjects_own_rows(stage, clinic, tmp_path):
    table = followed(clinic).assign(ICV=[1500, None, None] * 90)
    other = table[:3].assign(ID="other", ICV=[1400, 1450, None])
    both = pd.concat([table, other], ignore_index=True)
    cohort = load(both, {"months": "Month"}, {"B": {"divide_by": "ICV"}})
    assert cohort.values["ICV"].isna().sum() == 1
    quick_fit(cohort).save(tmp_path / "model.json")
    alone = stage(table).rows
    assert alone["n_observed"].eq(3).all()
    pd.testing.assert_frame_equal(stage(both).rows[:270], alone)


@pytest.mark.parametrize("separator", ["\t", ";"])
@pytest.mark.parametrize("cell", ["2.500", "2,500"])
def test_other_rows_decimal_marks_change_no_stage(stage, separator, cell):
    def first_row(*others):
        rows = [("A", "B", "Tau"), ("23", cell, "250"), *others]
        return stage("\n".join(map(separator.join, rows))).out.splitlines()[1:2]

    right = stage("A,B,Tau\n23,2500,250").out.splitlines()[1:2]
    others = [("20,5", "3000", "99,5"), ("20.5", "3000", "99.5"), ("20", "3000,5", "100")]
    results = [first_row(), *map(first_row, others), first_row(*others)]
    assert right in results
    assert all(result in (right, []) for result in results)


def test_the_sheet_is_the_one_asked_for_or_none(stage, clinic, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        clinic.to_excel(book, sheet_name="2023", index=False)
        clinic[["ID", "A", "B", "Tau"]][:3].to_excel(book, sheet_name="New patients", index=False)
    quick_fit(load(path, sheet="2023")).save(tmp_path / "model.json")
    assert len(stage(path, "--sheet", "new patients").rows) == 3
    assert "Say which, with --sheet" in stage(path).err
    assert "There is no sheet 'New'" in stage(path, "--sheet", "New").err


@pytest.mark.parametrize("name", ["new.xlsx", "new.csv"])
def test_error_cells_and_slipped_ids_are_reported(stage, clinic, tmp_path, name):
    table = typed(typed(clinic[:4], "Tau", "#REF!", "#DIV/0!"), "ID", "p001x")
    (table.to_csv if name.endswith("csv") else table.to_excel)(tmp_path / name, index=False)
    result = stage(tmp_path / name)
    assert result.rows["n_observed"].tolist() == [2, 2, 3, 3]
    assert "Tau: 2 spreadsheet error(s), such as #REF! in row 2" in result.err
    assert "differ only in case" in result.err


def test_months_are_copied_whatever_the_model_was_trained_with(stage, clinic, tmp_path):
    table = followed(clinic)
    assert stage(table).rows["months"].tolist() == table["Month"].tolist()
    quick_fit(load(table, {"time": "Age", "time_unit": "years"})).save(tmp_path / "model.json")
    assert stage(table.drop(columns="Month")).rows["months"].tolist() == table["Month"].tolist()
    quick_fit(load(table, {"months": "Month"})).save(tmp_path / "model.json")
    assert stage(table.assign(Month=None)).rows["months"].isna().all()


def test_a_closing_total_is_skipped_aloud_and_a_subject_named_max_is_not(stage, clinic):
    result = stage(clinic[:3].drop(columns="DX").assign(ID=["Max", "Eva", "Mean"]))
    assert result.rows["subject"].tolist() == ["Max", "Eva"]
    assert "Row 4 was skipped" in result.err
