"""Synthetic cohorts that follow the model exactly, for examples and experiments."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Toy(NamedTuple):
    X: pd.DataFrame  # its columns are in the true order
    diagnosis: pd.Series
    stage: np.ndarray


def toy_cohort(n_subjects: int = 300, n_events: int = 6, effect: float = 2.5, seed: int = 0) -> Toy:
    """Each event raises its biomarker by `effect` SDs. Diagnoses follow the stage, with errors."""
    rng = np.random.default_rng(seed)
    course = rng.uniform(-0.25, 1.25, n_subjects)
    stage = np.clip(np.ceil(course * n_events), 0, n_events).astype(int)
    values = rng.normal(size=(n_subjects, n_events)) + effect * (
        stage[:, None] > np.arange(n_events)
    )
    judged = np.digitize(course + rng.normal(0, 0.12, n_subjects), [0.25, 0.85])
    names = [f"marker_{index + 1}" for index in range(n_events)]
    return Toy(
        pd.DataFrame(values, columns=names), pd.Series(np.array(["CN", "MCI", "AD"])[judged]), stage
    )
