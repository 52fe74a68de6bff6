"""What `ebm fit` says about the order, on cohorts whose truth is known."""

import numpy as np
import pytest

import ebmlib
from ebmlib.batch.cli import main
from ebmlib.notebook.findings import verdict

pytestmark = pytest.mark.filterwarnings("ignore::ebmlib.FitWarning")  # doubtful fits, on purpose


@pytest.fixture
def said(tmp_path, capsys):
    """All that `ebm fit` prints for a table, on one line."""

    def run(X, diagnosis, model="paper", more=""):
        X.assign(DX=diagnosis).to_csv(tmp_path / "table.csv", index=False)
        (tmp_path / "study.toml").write_text(
            f'table = "table.csv"\nmodel = "{model}"\n[columns]\ndiagnosis = "DX"\n'
            '[diagnoses]\ncontrol = ["CN"]\nintermediate = ["MCI"]\npatient = ["AD"]\n'
            + "".join(f"[biomarkers.{name}]\n" for name in X)
            + more
        )
        assert (
            main(["fit", str(tmp_path / "study.toml"), *(["--subgroup", "s"] if more else [])]) == 0
        )
        return " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.mark.parametrize("model", ["paper", "joint"])
def test_it_leads_with_what_is_sure_and_names_what_is_open(said, model):
    X, diagnosis, stage = ebmlib.toy_cohort(500, 3, effect=3)
    X["twin"] = 3 * (stage >= 2) + np.random.default_rng(1).normal(size=500)
    text = said(X, diagnosis, model)
    assert f"The {model} model is at least 95% sure of 5 of the 6 pairs" in text
    assert any(
        f"first marker_1; then {one}, {other}; then marker_3. "
        f"Which comes first is open for: {one} and {other}." in text
        for one, other in [("marker_2", "twin"), ("twin", "marker_2")]
    )


@pytest.mark.parametrize("model", ["paper", "joint"])
def test_it_says_so_when_all_change_together(said, model):
    X, diagnosis, stage = ebmlib.toy_cohort(400, 6, effect=0)
    text = said(X + np.outer(stage / 6, np.linspace(1.5, 4, 6)), diagnosis, model)
    assert "The data establish no order: one order fits held-out subjects no better" in text
    assert "sure of" not in text


def test_a_claim_carries_its_caveats(said):
    X, diagnosis, _ = ebmlib.toy_cohort(600, 6, effect=3)
    text = said(X, diagnosis, more="[subgroups.s]\nmarker_2 = { above = 1.5 }")
    assert "pairs of events, though selecting on marker_2 sets its place by construction:" in text
    X.iloc[::3] = X.iloc[::3, ::-1].to_numpy()
    assert "many subjects fit no single order" in said(X, diagnosis)


def test_missing_values_are_shown_by_diagnosis(said, toy):
    lacking = (toy.diagnosis == "AD") & ((toy.diagnosis == "AD").cumsum() % 2 == 0)
    text = said(toy.X.assign(marker_2=toy.X["marker_2"].mask(lacking)), toy.diagnosis)
    assert f"missing in AD marker_2 0 (0%) 0 (0%) {lacking.sum()} (" in text
    assert "Missing values depend on the diagnosis for 'marker_2'" in text


def test_a_disagreement_names_the_events(toy):
    labels = dict(zip(toy.X, "ABCDE", strict=True))
    model = ebmlib.JointEventBasedModel().fit(toy.X, toy.diagnosis)
    swapped = toy.X.rename(columns={"marker_1": "marker_4", "marker_4": "marker_1"})
    same, other = (ebmlib.EventBasedModel().fit(X, toy.diagnosis) for X in (toy.X, swapped))
    assert verdict.disagreement(model, same, labels).startswith("The paper model agrees")
    assert "A at 4 (4-4) against 1 (1-1); D at 1 (1-1) against 4 (4-4)." in verdict.disagreement(
        model, other, labels
    )
