"""`ebm init`: an unedited draft is right, or it is refused."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from population import load_population, population
from running import ebm
from tabling import followed, typed

import ebmlib
from ebmlib import InputError, outcomes
from ebmlib.study import bundled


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
    assert "# [biomarkers.x1]" in text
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
            "control and patient labels",
        ),
        (lambda t: t.assign(Group=t.pop("DX").factorize()[0]), "control and patient labels"),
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


def test_a_count_of_visits_is_no_rating(init, clinic):
    table = followed(clinic).drop(columns="DX")
    table["period"] = table["Month"].rank(method="dense")
    assert list(tomllib.loads(init(table).out)["biomarkers"]) == ["A", "B", "Tau"]


def test_a_long_tail_is_logged_but_never_a_rating(init, clinic):
    tail = np.random.default_rng(0).lognormal(0.5, 0.8, (2, 90))
    draft = tomllib.loads(init(clinic.assign(rating=np.ceil(tail[0]).clip(1, 10), nfl=tail[1])).out)
    assert (draft["biomarkers"]["rating"], draft["biomarkers"]["nfl"]) == ({}, {"log": True})


def test_the_limit_on_biomarkers_is_mentioned(init, clinic, monkeypatch):
    monkeypatch.setattr("ebmlib.study.draft.MAX_BIOMARKERS", 2)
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


def test_a_word_inside_another_says_nothing(init, clinic):
    names = "Caudate protime AGER dosage MidTemp AMYLOID Survivin Rowland CD4_count reaction_time"
    names = [*names.split(), "Category fluency", "Barthel index", "RAVLT delay", "ApoE"]
    values = np.random.default_rng(0).normal(60, 12, (90, len(names))).round()
    table = clinic.join(pd.DataFrame(values, columns=names))
    table = table.assign(examdate=table["A"].round() + 40000, agedeath=table["Age"] + values[:, 0])
    draft = tomllib.loads(init(table).out)
    assert list(draft["biomarkers"]) == ["A", "B", "Tau", *names]
    assert draft["columns"] == {"subject": "ID", "diagnosis": "DX", "covariates": ["Age", "Site"]}


def test_large_whole_numbers_are_judged_by_their_spread(init, clinic):
    rng, ill = np.random.default_rng(0), (clinic["DX"] == "AD").to_numpy()
    table = clinic.assign(
        differs=rng.normal(3e7 + 4e7 * ill, 3e6).round(),
        steady=rng.normal(5e7, 5e6, 90).round(),
        x1=rng.integers(10**5, 10**6, 90),
        x2=rng.choice(200, 90, replace=False) + 3000,
        x3=rng.permutation(90) + 1000 * ill,
        x4=rng.integers(1960, 1995, 90),
    )
    assert list(tomllib.loads(init(table).out)["biomarkers"])[3:] == ["differs", "steady"]


@pytest.mark.parametrize("name", ["PATNO", "subjnum", "Proband"])
def test_numbered_subjects_and_dates_are_found_under_any_names(init, clinic, name):
    table = followed(clinic).sort_values("Month").drop(columns="Age")
    table = table.assign(
        **{name: 3000 + table.pop("ID").str[1:4].astype(int) * 3},
        Occasion=table["Month"].map({0: "first", 12: "second", 24: "third"}),
        When=[f"05/{2011 + month // 12}" for month in table.pop("Month")],
    )
    cohort = ebmlib.load_cohort(tomllib.loads(init(table).out))
    assert (cohort.study.columns.subject, cohort.study.columns.date) == (name, "When")
    assert (list(cohort.study.biomarkers), len(cohort.X)) == (["A", "B", "Tau"], 90)


def with_deaths():
    """A population, who died, and the age at death or else at the last visit."""
    table = population(120)
    died = table["ID"] % 3 == 0
    return table, died, table.groupby("ID")["age"].transform("max") + 1.5 * died


DEATHS = {
    "flag": lambda t, died, age: t.assign(died=died, AgeAtDeath=age.where(died)),
    "1 or blank": lambda t, died, age: t.assign(death=died.map({True: 1}), age_death=age),
    "labels": lambda t, died, age: t.assign(
        Status=died.map({True: "Deceased", False: "Alive"}), deathage=age
    ),
    "days": lambda t, died, age: t.assign(
        dead=died.map({True: "Y", False: "N"}),
        days_to_death=(age - t.groupby("ID")["age"].transform("min")) * 365.25,
    ),
}


@pytest.mark.parametrize("form", DEATHS)
def test_deaths_compete_as_if_they_were_stated(init, form):
    table, died, age = with_deaths()
    stated = {"time": "at", "event": "dead", "on_clock": True, "competing": True}
    right = load_population(table.assign(dead=died, at=age), outcomes={"death": stated})
    drafted = ebmlib.load_cohort(tomllib.loads(init(DEATHS[form](table, died, age)).out))
    assert list(drafted.study.biomarkers) == list(right.study.biomarkers)
    ours, theirs = (outcomes.endpoints(cohort)[0] for cohort in (drafted, right))
    assert ours.competing.tolist() == theirs.competing.tolist() and ours.competing.any()
    assert ours.time.tolist() == pytest.approx(theirs.time.tolist(), abs=0.02)


@pytest.mark.parametrize(
    "record",
    [
        lambda t, died, age: t.assign(dead=died),
        lambda t, died, age: t.assign(age_at_death=age.where(died)),
        lambda t, died, age: t.assign(vital_status=died + 1, age_death=age),
        lambda t, died, age: t.assign(dead=died, year_of_death=(age + 1920).round()),
    ],
    ids=["no time", "no flag", "codes", "another clock"],
)
def test_deaths_that_cannot_be_read_are_asked_about(init, record):
    text = init(record(*with_deaths())).out
    assert "TO DO:" in text
    with pytest.raises(InputError):
        ebmlib.load_cohort(tomllib.loads(text))


def test_a_time_of_death_is_found_under_a_run_together_name(init):
    table, died, age = with_deaths()
    draft = tomllib.loads(init(table.assign(DEATH=died, TIMEDTH=age * 365)).out)
    assert draft["outcomes"]["death"]["time"] == "TIMEDTH"


def test_death_as_a_diagnosis_competes(init, clinic):
    table = followed(clinic)
    table.loc[2::12, ["DX", "A", "B", "Tau"]] = ["Died", None, None, None]
    assert ebmlib.load_cohort(tomllib.loads(init(table).out)).study.diagnoses.competing == ["Died"]


def test_shuffled_visits_are_known_by_their_likeness(init, clinic):
    table = followed(clinic).drop(columns="Month").sample(frac=1, random_state=0)
    table = table.assign(x=table.pop("ID").str[1:4].astype(int), cell_death=table["A"] % 1)
    assert len(ebmlib.load_cohort(tomllib.loads(init(table).out)).X) == 90


@pytest.mark.parametrize("dated", [False, True])
def test_a_number_on_a_repeated_form_is_asked_about(init, clinic, dated):
    forms = clinic[["ID"]].sample(200, replace=True, random_state=0)
    forms["dose"] = np.random.default_rng(0).gamma(4, 10, 200).round(1)
    if dated:
        forms["start_date"] = [f"{2001 + turn}-03-15" for turn in forms.groupby("ID").cumcount()]
    text = init(pd.concat([clinic, forms]).sort_values("ID", kind="stable")).out
    assert "TO DO: a subject has several values of 'dose'," in text
    with pytest.raises(InputError, match="duplicate"):
        ebmlib.load_cohort(tomllib.loads(text))
    draft = tomllib.loads(text)
    del draft["biomarkers"]["dose"]
    cohort = ebmlib.load_cohort(draft)
    assert (list(cohort.study.biomarkers), len(cohort.visits)) == (["A", "B", "Tau"], 90)


@pytest.mark.parametrize(("name", "n_subjects"), [("pbc", 312), ("csf", 333)])
def test_a_real_cohorts_draft_needs_no_editing(name, n_subjects):
    text = ebm("init", bundled.DATA / name / "table.csv").out
    drafted, stated = ebmlib.load_cohort(tomllib.loads(text)), ebmlib.load_cohort(name)
    assert len(drafted.X) == n_subjects
    assert set(drafted.study.biomarkers) == set(stated.study.biomarkers)
