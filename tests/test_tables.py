"""Tables as people save and type them, and study files as people write them."""

import re
import tomllib
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ebmlib
from ebmlib import InputError, files
from ebmlib.readers import limits
from ebmlib.readers.tables import Layout, open_table
from ebmlib.readers.times import read_dates
from ebmlib.study.draft import draft_study

COVARIATES = 'covariates = ["Age", "Site"]'


def tidy(study, table=None):
    cohort = ebmlib.load_cohort(study, table)
    return cohort.visits.join(cohort.values).reset_index(drop=True)


def csv(table, **options):
    return table.to_csv(index=False, **options)


def grouped(table):
    return table.assign(B=table["B"].map("{:,.1f}".format))


SAVED_AS = {
    "decimal commas": lambda t: csv(t, sep=";", decimal=",").encode("cp1252"),
    "quoted decimal commas": lambda t: csv(t, decimal=",").encode(),
    "thousands": lambda t: csv(grouped(t)).encode(),
    "european thousands": lambda t: (
        csv(grouped(t), sep=";").translate(str.maketrans(",.", ".,")).encode()
    ),
    "tabs in utf-16": lambda t: csv(t, sep="\t").encode("utf-16"),
    "bom and crlf": lambda t: csv(t, lineterminator="\r\n").encode("utf-8-sig"),
    "title and empty rows": lambda t: (
        f"Clinic export, 2024\n\n{csv(t)},,,,,,\n\nEnd of list\n".encode()
    ),
    "case and spaces": lambda t: csv(
        t.assign(DX=" " + t["DX"].str.lower()).rename(columns=lambda c: f" {c.upper()} ")
    ).encode(),
    "a total row": lambda t: f"{csv(t)}Total,,1900,250000,15000,,\n".encode(),
    "decomposed accents": lambda t: (
        csv(t[:80]) + unicodedata.normalize("NFD", csv(t[80:], header=False))
    ).encode(),
    "pasted together": lambda t: (csv(t[:40]) + csv(t[40:])).encode(),
    "shuffled": lambda t: csv(t.sample(frac=1, random_state=0).iloc[:, ::-1]).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_saved_form_reads_as_the_clean_file(clinic, write_study, form):
    study = write_study(clinic, columns=COVARIATES)
    clean = tidy(study)
    study.with_name("visits.csv").write_bytes(SAVED_AS[form](clinic))
    pd.testing.assert_frame_equal(tidy(study), clean)


WRITERS = {
    "csv": lambda t, path: t.to_csv(path, index=False),
    "xlsx": lambda t, path: t.to_excel(path, index=False, startrow=2),
    "parquet": lambda t, path: t.to_parquet(path),
    "sav": lambda t, path: pyreadstat.write_sav(t, str(path)),
    "dta": lambda t, path: t.to_stata(path, write_index=False, version=118),
}


@pytest.mark.parametrize("suffix", WRITERS)
@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 1000))
def test_a_table_survives_each_format(clinic, write_study, suffix, seed):
    rng, study = np.random.default_rng(seed), write_study(columns=COVARIATES)
    table = clinic.assign(A=(clinic["A"] * 10 ** rng.uniform(-8, 8)).mask(rng.random(90) < 0.2))
    WRITERS[suffix](table, path := study.with_name(f"table.{suffix}"))
    pd.testing.assert_frame_equal(tidy(study, path), tidy(study, table), rtol=1e-14, atol=0)


def test_spss_labels_stand_for_their_codes(clinic, write_study, tmp_path):
    coded = clinic.assign(DX=clinic["DX"].map({"CN": 1, "MCI": 2, "AD": 3}))
    labels = {"DX": {1: "CN", 2: "MCI", 3: "AD"}}
    pyreadstat.write_sav(coded, str(tmp_path / "t.sav"), variable_value_labels=labels)
    pd.testing.assert_frame_equal(
        tidy(write_study(), tmp_path / "t.sav"), tidy(write_study(), clinic)
    )


def typed(table, column, *values):
    table = table.astype({column: object})
    table.loc[: len(values) - 1, column] = values
    return table


def test_blanks_limits_and_declared_codes(clinic, write_study):
    table = typed(clinic, "Tau", "NA", "n/a", ".", "-", "", -999, "<80", "> 170")
    cohort = ebmlib.load_cohort(write_study(table, top="missing = [-999]"))
    assert cohort.X["Tau"][:8].tolist() == pytest.approx([np.nan] * 6 + [80, 170], nan_ok=True)
    assert cohort.notes == ["Tau: 2 value(s) written with < or > were read as the limit."]


@pytest.mark.parametrize(("last", "n_subjects"), [(["Total", 174], 90), (["Max", 3], 91)])
def test_a_total_may_have_summed_the_coded_diagnoses(clinic, write_study, last, n_subjects):
    codes = {"CN": 1, "MCI": 2, "AD": 3}
    table = clinic.assign(DX=clinic["DX"].map(codes))
    table.loc[90] = [*last, *table.iloc[0, 2:]]
    text = (study := write_study(table)).read_text()
    study.write_text(re.sub('"(CN|MCI|AD)"', lambda label: str(codes[label[1]]), text))
    assert len(ebmlib.load_cohort(study).X) == n_subjects


def test_ids_and_labels_stay_as_typed(clinic, write_study):
    table = typed(clinic, "ID", "007", "7", "NA").replace("CN", "None")
    study = write_study(table)
    study.write_text(study.read_text().replace('"CN"', '"None"'))
    visits = ebmlib.load_cohort(study).visits
    assert {"007", "7", "NA"} < set(visits["subject"])
    assert (visits["group"] == "control").sum() == (clinic["DX"] == "CN").sum()


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("A", "haemolysed", "visits.csv: Column 'A', row 2: 'haemolysed' isn't a number"),
        ("A", "inf", "row 2: 'inf' isn't a finite number"),
        ("Tau", 0, "Column 'Tau', row 2: '0.0' must be above zero"),
        ("A", -4, r"'-4' looks like a code .* missing = \[-4\]"),
        ("B", -999, "'-999' looks like a code"),
        ("B", 9999, "'9999' looks like a code"),
        ("DX", "FTD", "labels found are 'AD', 'CN', 'FTD', 'MCI'"),
        ("ID", "P001x", "rows 2 and 3: a duplicate"),
        ("ID", "", "row 2: a blank can't name a subject"),
    ],
)
def test_a_bad_cell_is_refused_with_its_place(clinic, write_study, column, value, message):
    with pytest.raises(InputError, match=message):
        ebmlib.load_cohort(write_study(typed(clinic, column, value)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace("P004x,", "P004x,,"), "Row 6 has 8 cells"),
        (lambda text: text[:-12], "Row 91 has"),
        (lambda text: text.replace("Oslo", '"Oslo', 1), "Row 4 opens a quote"),
        (lambda text: text.replace("Age", "A", 1), "2 columns are named 'A'"),
        (lambda text: text.partition("\n")[0], "no rows"),
        (lambda text: "", "is empty"),
    ],
)
def test_a_broken_file_is_refused(clinic, write_study, spoil, message):
    study = write_study()
    study.with_name("visits.csv").write_text(spoil(csv(clinic)), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        ebmlib.load_cohort(study)


def test_every_problem_is_reported_at_once(clinic, write_study):
    table = typed(typed(typed(clinic, "A", "high"), "Tau", 0), "DX", "FTD").drop(columns="B")
    with pytest.raises(InputError) as refusal:
        ebmlib.load_cohort(write_study(table, top="sead = 1"))
    lines = str(refusal.value).splitlines()
    assert len(lines) == 5
    assert lines[0] == "study.toml: sead: unknown key. Did you mean 'seed'?"


def test_an_open_decimal_mark_is_asked_for(tmp_path):
    def read(other, decimal=None):
        (tmp_path / "t.csv").write_text(f"x;y\n1,234;{other}\n2,500;1")
        table = open_table(tmp_path / "t.csv", Layout({}, decimal=decimal))
        return table.numbers(table.cells["x"]).tolist()

    with pytest.raises(InputError, match="decimal or a thousands mark"):
        read("1")
    assert read("1", decimal=",") == read("0,5") == [1.234, 2.5]
    assert read("0.5") == [1234, 2500]


@pytest.mark.parametrize(
    ("texts", "date_format"),
    [
        (["2011-04-03", "2011-04-25 09:30"], None),
        (["03/04/2011", "25/04/2011"], None),
        (["4/3/11", "4/25/11"], None),
        (["3 Apr 2011", "April 25, 2011"], None),
        (["40636", "40658"], None),
        (["03.04.2011", "25.04.2011"], "%d.%m.%Y"),
    ],
)
def test_dates(texts, date_format):
    assert read_dates(pd.Series(texts), date_format).tolist() == [
        pd.Timestamp(2011, 4, 3),
        pd.Timestamp(2011, 4, 25),
    ]


def test_dates_that_cannot_settle_day_against_month_are_refused(clinic, write_study):
    table = pd.concat([clinic.assign(Seen="03/04/2011"), clinic.assign(Seen="03/05/2012")])
    with pytest.raises(InputError, match="date_format"):
        ebmlib.load_cohort(write_study(table, columns='date = "Seen"'))
    cohort = ebmlib.load_cohort(
        write_study(top='date_format = "%d/%m/%Y"', columns='date = "Seen"')
    )
    assert sorted(set(cohort.visits["months"])) == [0, 13.01]
    assert len(cohort.X) == 90


def test_subgroups_inclusion_and_covariate_coding(clinic, write_study):
    more = """
    [include]
    Age = { at_least = 62 }
    [subgroups.north]
    Site = { one_of = ["oslo", "Köln"] }
    [covariates.Age]
    label = "Over 75"
    above = 75
    """
    cohort = ebmlib.load_cohort(write_study(clinic, more=more))
    kept = clinic[clinic["Age"] >= 62]
    assert cohort.exclusions["excluded"].sum() == 90 - len(kept)
    assert cohort.members("north").tolist() == (kept["Site"] != "Genève").tolist()
    assert cohort.covariates["Over 75"].tolist() == (kept["Age"] > 75).tolist()


def test_numbered_sites_are_categories(clinic, write_study):
    cohort = ebmlib.load_cohort(
        write_study(clinic.assign(Site=[1, 2, 30] * 30), more='adjust_for = ["Site"]')
    )
    with pytest.raises(InputError, match=r"no control .* '4'"):
        cohort.fit().predict(clinic.assign(Site=4))


def test_a_draft_fits_as_it_is(clinic, tmp_path):
    typed(clinic, "B", -999).to_csv(tmp_path / "export.csv", sep=";", index=False)
    draft = tomllib.loads(draft_study(tmp_path / "export.csv", Layout({})))
    assert draft["columns"] == {"subject": "ID", "diagnosis": "DX", "covariates": ["Age", "Site"]}
    assert draft["biomarkers"]["B"] == {"missing": [-999]}
    assert ebmlib.load_cohort(draft).fit().order_ == ["A", "B", "Tau"]


def test_input_past_a_limit_is_refused(tmp_path, clinic):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    (tmp_path / "long.csv").write_bytes(b"A,B\n" + b"1,2\n" * (limits.MAX_ROWS + 1))
    with zipfile.ZipFile(tmp_path / "corner.xlsx", "w") as book:
        book.writestr("xl/worksheets/sheet1.xml", '<dimension ref="A1:XFD1048576"/>')
    for name in ("huge.csv", "long.csv", "corner.xlsx"):
        with pytest.raises(InputError, match="past the limit"):
            open_table(tmp_path / name, Layout({}), ["A", "B"])
    study = {"columns": {"diagnosis": "DX"}, "diagnoses": {"control": ["CN"], "patient": ["AD"]}}
    with pytest.raises(InputError, match=r"biomarkers: .* 1000"):
        ebmlib.load_cohort(
            study | {"biomarkers": {f"m{index}": {} for index in range(1001)}}, clinic
        )


def test_text_stays_text_in_spreadsheets_and_paths():
    table = pd.DataFrame({"=name": ["=1+1", "@x", "-a", "-3", "ok"], "n": [-1, 2, 3, 4, 5]})
    assert files.to_csv(table) == "'=name,n\n'=1+1,-1\n'@x,2\n'-a,3\n-3,4\nok,5\n"
    folders = [files.folder_name(name) for name in ("../x", "x", "/x", "..", "{x}", "")]
    assert len(set(folders)) == 6
    assert all(folder.replace("_", "").isalnum() for folder in folders)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    files.write_text(tmp_path / "kept.txt", "old")
    with pytest.raises(KeyboardInterrupt), files.replacing(tmp_path / "kept.txt") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept.txt", "old")]


def test_a_file_larger_than_one_read_block(clinic, write_study):
    table = pd.concat([clinic] * 200, ignore_index=True).assign(Notes="x" * 1000)
    cohort = ebmlib.load_cohort(write_study(table.assign(ID=table.index)))
    assert cohort.X["A"].sum() == pytest.approx(table["A"].sum())


@given(st.lists(st.text('ab ,"\n', min_size=1) | st.none(), max_size=5), st.floats(allow_nan=False))
def test_csv_is_written_as_pandas_writes_it(texts, number):
    table = pd.DataFrame({"a,b": pd.Series(texts, dtype=object)}).assign(x=number, y=True, z=np.nan)
    table["n"] = pd.array([7, None] * 3, "Int64")[: len(table)]
    assert files.to_csv(table) == csv(table, lineterminator="\n")
