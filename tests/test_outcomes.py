import numpy as np
import pandas as pd
import pytest
from lifelines.datasets import load_rossi

import ebmlib
from ebmlib import outcomes
from ebmlib.outcomes import change, hazards

GROUP = {"CN": "control", "MCI": "intermediate", "AD": "patient", "": None}


def endpoint_of(history):
    months, labels = zip(*history.items(), strict=True)
    visits = pd.DataFrame(
        {"person": 0, "elapsed": months, "group": [GROUP[label] for label in labels]}
    )
    return outcomes.conversion(visits, visits.head(1), GROUP[labels[0]], "", window=3)


@pytest.mark.parametrize(
    ("history", "at_12", "at_24", "time", "event"),
    [
        ({0: "MCI", 12: "MCI", 24: "MCI"}, "stable", "stable", 24, False),
        ({0: "MCI", 11.7: "AD"}, "converter", "converter", 11.7, True),
        ({0: "MCI", 15: "AD", 24: "MCI"}, "converter", "converter", 15, True),
        ({0: "MCI", 15.1: "AD"}, "unknown", "converter", 15.1, True),
        ({0: "MCI", 12: "CN", 24: "MCI"}, "improved", "stable", 24, False),
        ({0: "MCI", 12: "", 24: "MCI"}, "stable", "stable", 24, False),
        ({0: "MCI", 9: "MCI", 24: ""}, "stable", "lost", 9, False),
        ({0: "MCI", 8.9: "MCI"}, "lost", "lost", 8.9, False),
        ({0: "MCI"}, "lost", "lost", 0, False),
        ({0: "CN", 12: "CN", 24: "AD"}, "stable", "converter", 24, True),
        ({0: "CN", 36: "MCI"}, "unknown", "unknown", 36, True),
    ],
)
def test_classes_and_times_of_visit_histories(history, at_12, at_24, time, event):
    endpoint = endpoint_of(history)
    assert (endpoint.classes(12).item(), endpoint.classes(24).item()) == (at_12, at_24)
    assert (endpoint.time.item(), endpoint.event.item()) == (time, event)


def test_the_landmark_drops_early_events_and_restarts_the_clock():
    endpoint = outcomes.Endpoint(
        "", "", pd.Series([6, 12.5, 24, 40]), pd.Series([True, True, True, False]), window=3
    )
    assert endpoint.after(12).time.tolist() == [12, 28]


def test_thresholds_by_counting():
    stage, positive = [0, 1, 2, 2, 3], [0, 0, 0, 1, 1]
    assert outcomes.by_threshold(stage, positive).loc[2].tolist() == pytest.approx(
        [0.8, 5 / 6, 1, 2 / 3]
    )
    assert outcomes.best_threshold(stage, positive) == 2


def test_weights_recover_the_auc_that_censoring_hides():
    rng = np.random.default_rng(0)
    stage = pd.Series(rng.integers(10, size=40_000))
    time, leaves = pd.Series(rng.exponential(60 * 0.7**stage)), rng.exponential(15, len(stage))
    whole = outcomes.Endpoint("", "", time, pd.Series(True, time.index))
    censored = outcomes.Endpoint("", "", np.minimum(time, leaves), time <= leaves)
    truth, seen = (
        outcomes.conversion_table(endpoint, stage, [24]).iloc[0] for endpoint in (whole, censored)
    )
    assert seen["weighted_auc"] == pytest.approx(truth["auc"], abs=0.006)
    assert seen["auc"] - truth["auc"] > 0.015
    assert seen["kaplan_meier_risk"] == pytest.approx(np.mean(time <= 24), abs=0.01)


def test_cox_matches_the_published_rossi_model():
    """Fox and Weisberg, Cox Proportional-Hazards Regression for Survival Data in R."""
    rossi = load_rossi().rename(columns={"prio": "stage"}).assign(everyone=1)
    endpoint = outcomes.Endpoint("", "", rossi["week"], rossi["arrest"] == 1)
    result = hazards.cox_table(
        endpoint, rossi[["stage", "fin", "age", "race", "wexp", "mar", "paro", "everyone"]]
    )
    ratios = result.table.set_index("variable")["adjusted_hazard_ratio"]
    assert np.log(ratios[["fin", "age", "stage"]]).tolist() == pytest.approx(
        [-0.3794, -0.0574, 0.0915], abs=1e-4
    )
    assert result.notes == ["'everyone' is constant here, and is dropped."]


def test_cox_declines_too_few_events_and_perfect_separation():
    time, stage = pd.Series(np.arange(1.0, 41)), pd.Series(np.arange(40) % 7)
    predictors = pd.DataFrame({"stage": stage, "safe": time > 20})
    few = hazards.cox_table(outcomes.Endpoint("", "", time, time < 4), predictors)
    assert few.table.empty
    assert "3 events" in few.notes[0]
    separated = hazards.cox_table(outcomes.Endpoint("", "", time, time <= 20), predictors)
    assert separated.table["variable"].tolist() == ["stage"]
    assert "'safe' has no finite hazard ratio" in separated.notes[0]


def test_blocks_join_only_events_that_trade_places(toy):
    model = ebmlib.EventBasedModel().fit(toy.X.assign(twin=toy.X["marker_3"]), toy.diagnosis)
    assert change.blocks(model) == [(1, 1), (2, 2), (3, 4), (5, 5), (6, 6)]


def test_a_skipped_test_is_no_recovery_but_a_reverted_one_is(clinic, write_study):
    sick = clinic[(clinic["A"] > 22.5) & (clinic["B"] < 2600) & (clinic["Tau"] > 200)].head(2)
    later = sick.assign(Month=[12, 11.7], Tau=[np.nan, 90])
    cohort = ebmlib.load_cohort(
        write_study(pd.concat([later, clinic.assign(Month=0)]), columns='months = "Month"')
    )
    pairs = change.paired_visits(cohort, cohort.fit(), cohort.X.index, 12)
    assert pairs.stages["change"].tolist() == ["same", "fell"]
    assert pairs.reverted.to_numpy().tolist() == [[False] * 3, [False, False, True]]
