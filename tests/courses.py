"""A simulated clinic with levels of every kind, and with one order or two."""

import numpy as np
import pandas as pd

ORDERS = [
    ["A", "MMSE:1", "CDR:1", "Vol:1", "MMSE:2", "CDR:2", "Vol:2", "B"],
    ["B", "Vol:1", "Vol:2", "CDR:1", "MMSE:1", "CDR:2", "MMSE:2", "A"],
]
# Nobody's MMSE falls to 2, so that level is dropped.
LEVELS = {
    "A": {},
    "B": {},
    "MMSE": {"levels": [26, 20, 2]},
    "Vol": {"z_levels": [2, 4]},
    "CDR": {"levels": [1, 2]},
}
_KNOTS = {"MMSE": [29, 26, 20, 16], "Vol": [3000, 2800, 2600, 2450]}


def clinic_with(n_orders, n_subjects=240, seed=0, orders=ORDERS):
    """With two orders, 65% follow the first."""
    rng = np.random.default_rng(seed)
    group = rng.choice(3, n_subjects, p=[0.25, 0.45, 0.3])
    time = np.select([group == 0, group == 1], [0, rng.uniform(0.5, 6, n_subjects)], 0)
    time = np.where(group == 2, rng.uniform(5, 11, n_subjects), time)
    subtype = (rng.random(n_subjects) > 0.65) * (n_orders - 1)
    means = np.zeros((n_subjects, 5))
    for index, order in enumerate(orders):
        at, own = {event: place + 1 for place, event in enumerate(order)}, time[subtype == index]
        ramps = [
            np.interp(own, [0, at[f"{name}:1"], at[f"{name}:2"], 9], knots)
            for name, knots in _KNOTS.items()
        ]
        rating = (own >= at["CDR:1"]) * 1 + (own >= at["CDR:2"])
        means[subtype == index] = np.transpose([own >= at["A"], own >= at["B"], *ramps, rating])
    values = (
        means * [4, -4, 1, 1, 1]
        + rng.normal(size=means.shape) * [1, 1, 1, 100, 0]
        + [20, 50, 0, 0, 0]
    )
    slips = rng.choice([-1, 0, 1], n_subjects, p=[0.04, 0.92, 0.04])
    values[:, 4] = np.clip(values[:, 4] + slips, 0, 2)
    return pd.DataFrame(values.round(2), columns=list(LEVELS)).assign(
        ID=[f"P{index:03d}x" for index in range(n_subjects)],
        DX=np.array(["CN", "MCI", "AD"])[group],
        Site=rng.choice(["Oslo", "Köln"], n_subjects),
        Age=rng.integers(60, 85, n_subjects),
        Subtype=subtype + 1,
        Stage=np.minimum(time, 8).astype(int),
    )


def write_study(folder, table, top="", more="", biomarkers=LEVELS):
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / "table.csv", index=False)
    lines = ['name = "Clinic"', 'table = "table.csv"', "synthetic = true", top]
    lines += ["[columns]", 'subject = "ID"', 'diagnosis = "DX"', "[diagnoses]"]
    lines += ['control = ["CN"]', 'intermediate = ["MCI"]', 'patient = ["AD"]']
    for name, keys in biomarkers.items():
        lines += [f"[biomarkers.{name}]", *(f"{key} = {value!r}" for key, value in keys.items())]
    (folder / "study.toml").write_text("\n".join([*lines, more]), encoding="utf-8")
    return folder / "study.toml"
