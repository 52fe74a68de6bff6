"""Leaspy 2.1 through its public interface: python run_leaspy.py FOLDER ITERATIONS

It runs in Leaspy's own environment, so `visit_peers.leaspy` hands the tables over as files.
"""

import sys
import time
from pathlib import Path

import pandas as pd
import torch
from leaspy.io.data import Data
from leaspy.models import LogisticModel

if __name__ == "__main__":
    torch.set_num_threads(1)  # threads that wait would count against its CPU time
    folder, n_iterations = Path(sys.argv[1]), int(sys.argv[2])
    train, test = (pd.read_csv(folder / f"{name}.csv") for name in ("train", "test"))
    names = list(train.columns.drop(["ID", "TIME"]))
    fitted, known = (
        Data.from_dataframe(table.dropna(subset=names, how="all")) for table in (train, test)
    )

    started = time.process_time()
    model = LogisticModel(
        name="benchmark",
        dimension=len(names),
        source_dimension=round(len(names) ** 0.5),
        obs_models="gaussian-diagonal",
    )
    model.fit(fitted, "mcmc_saem", n_iter=n_iterations, seed=0, progress_bar=False)
    individuals = model.personalize(known, "scipy_minimize", seed=0, progress_bar=False)
    ages = test.groupby("ID")["TIME"].agg(list).to_dict()
    for subject, values in model.estimate(ages, individuals).items():
        test.loc[test["ID"] == subject, names] = values
    (folder / "seconds.txt").write_text(str(time.process_time() - started))
    test[names].to_csv(folder / "forecast.csv", index=False)
