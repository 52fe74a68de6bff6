"""pyebm, pysaebm and bebms through their public interfaces. Each gives the order that it finds."""

import contextlib
import io
import logging
import tempfile
import warnings
from collections import namedtuple
from pathlib import Path

from cohorts import Simulated, WithSubtypes


@contextlib.contextmanager
def quietly():
    logging.disable(logging.CRITICAL)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        yield


def pyebm_order(cohort: Simulated, method: str = "ebm", n_resamples: int = 0) -> list[str]:
    from pyebm import debm, ebm

    table = cohort.values.reset_index(drop=True).rename_axis(columns=None)
    table = table.assign(PTID=table.index, Diagnosis=cohort.diagnosis, EXAMDATE="2000-01-01")
    options = (
        {"MethodOptions": namedtuple("Options", "Bootstrap")(n_resamples)} if n_resamples else {}
    )
    labels = [label for label in ("CN", "MCI", "AD") if label in cohort.diagnosis]
    with quietly():
        output = {"ebm": ebm, "debm": debm}[method].fit(
            table, Factors=[], Labels=labels, **options
        )[0]
    return [output.BiomarkerList[index] for index in output.MeanCentralOrdering]


def pysaebm_order(cohort: Simulated, n_iterations: int = 10_000) -> list[str]:
    """Conjugate priors, with the intermediate group counted as diseased."""
    import pysaebm

    wide = cohort.values.reset_index(drop=True).rename_axis(index="participant", columns=None)
    wide = wide.assign(diseased=cohort.diagnosis != "CN").reset_index()
    long = wide.melt(["participant", "diseased"], var_name="biomarker", value_name="measurement")
    with tempfile.TemporaryDirectory() as folder, quietly():
        long.to_csv(Path(folder, "cohort.csv"), index=False)
        result = pysaebm.run_ebm(
            "conjugate_priors",
            str(Path(folder, "cohort.csv")),
            folder,
            n_iter=n_iterations,
            skip_heatmap=True,
            skip_traceplot=True,
            save_results=False,
            save_details=True,
        )
    positions = result["order_with_highest_ll"]
    return sorted(positions, key=positions.get)


def bebms_orders(cohort: WithSubtypes, n_iterations: int = 10_000) -> list[list[str]]:
    """It is told the true number of subtypes."""
    import bebms

    wide = cohort.values.reset_index(drop=True).rename_axis(index="participant", columns=None)
    with tempfile.TemporaryDirectory() as folder, quietly():
        wide.assign(diseased=(cohort.diagnosis != "CN") * 1).to_csv(Path(folder, "cohort.csv"))
        result = bebms.run_bebms(
            data_file=str(Path(folder, "cohort.csv")),
            n_subtypes=len(cohort.orders),
            output_dir=folder,
            n_iter=n_iterations,
            burn_in=n_iterations // 20,
            save_results=False,
            save_plots=False,
        )
    return [[name for _, name in sorted(zip(own, result[4], strict=True))] for own in result[3]]
