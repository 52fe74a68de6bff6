"""An ADNI download folder, joined into the columns of the paper's analysis."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers.adni import mri
from ebmlib.readers.adni.diagnoses import read_diagnoses, without_other_dementias
from ebmlib.readers.adni.download import KEY, Download

if TYPE_CHECKING:
    from ebmlib.study.settings import Adni

CSF = ["ABETA", "PTAU", "TAU"]
ATROPHY = ["HippocampalAtrophy", "BrainAtrophy"]
COGNITION = ["RAVLT", "ADAS13", "MMSE"]
VOLUMES = ["Hippocampus", "Entorhinal", "MidTemp", "WholeBrain", "Fusiform", "Ventricles"]
COLUMNS = {*CSF, *ATROPHY, *COGNITION, *VOLUMES, "ICV", "Age", "Sex", "Education", "APOE4", "DX"}
_WORDS = {"cn": "CN", "nl": "CN", "mci": "MCI", "dementia": "AD", "ad": "AD"}


def _per_visit(table: pd.DataFrame) -> pd.DataFrame:
    """The first value on record for each visit; a baseline one comes before a screening one."""
    return table.groupby(KEY).first()


def _from_adnimerge(download: Download, options: Adni, extras: list[str]) -> pd.DataFrame:
    names = {"AGE": "Age", "PTEDUCAT": "Education", "PTGENDER": "Sex", "RAVLT_immediate": "RAVLT"}
    numbers = ["AGE", "PTEDUCAT", "APOE4", "RAVLT_immediate", "ADAS13", "MMSE", *VOLUMES, "ICV"]
    optional = ["ORIGPROT", "FLDSTRENG", *CSF]
    table = download.read("ADNIMERGE", [*numbers, "DX", "PTGENDER"], optional, extras)
    if "ORIGPROT" in table:
        table = table[table["ORIGPROT"].str.upper().isin(map(str.upper, options.phases))].copy()
    table.loc[mri.holds_other(table, "FLDSTRENG", options.field_strength), [*VOLUMES, "ICV"]] = (
        np.nan
    )
    # In "MCI to Dementia" the last word is the present state.
    words = table["DX"].dropna().str.split().str[-1].str.lower()
    table["DX"] = words.map(_WORDS).fillna(table["DX"])
    visits = _per_visit(table.rename(columns=names))
    if options.field_strength == mri.UCSFFSX_TESLA and download.find("UCSFFSX"):
        failed = mri.failed_volumes(download).reindex(visits.index, fill_value=False)
        visits[failed.columns] = visits[failed.columns].mask(failed)
    return visits


def _demographics(download: Download, dates: pd.Series) -> pd.DataFrame:
    people = download.read("PTDEMOG", ["PTGENDER", "PTEDUCAT"], ["PTDOB", "PTDOBYY", "PTDOBMM"])
    birth = people["PTDOB"].astype("string")
    year = people["PTDOBYY"].astype("string").fillna(birth).str.extract(r"(\d{4})")[0].astype(float)
    month = birth.str.extract(r"^(\d\d?)/|^\d{4}-(\d\d)").astype(float).max(axis=1)
    born = year + (people["PTDOBMM"].fillna(month).fillna(6.5) - 0.5) / 12
    first_seen = pd.to_datetime(dates.groupby("Subject").first())

    genes = download.read("APOERES", [], ["GENOTYPE", "APGEN1", "APGEN2"])
    fours = genes["GENOTYPE"].astype("string").str.count("4").astype(float)
    alleles = genes[["APGEN1", "APGEN2"]].dropna().eq(4).sum(axis=1)
    return pd.DataFrame(
        {
            "Age": (first_seen.dt.year + first_seen.dt.day_of_year / 365.25 - born).round(1),
            "Sex": people["PTGENDER"].replace({"1": "Male", "2": "Female"}),
            "Education": people["PTEDUCAT"],
            "APOE4": fours.combine_first(alleles),
        }
    )


def _from_source_tables(download: Download, options: Adni, extras: list[str]) -> pd.DataFrame:
    needed = ["DXSUM", "ADAS", "MMSE", "NEUROBAT", "UCSFFSX", "PTDEMOG", "APOERES"]
    if absent := [name for name in needed if not download.find(name)]:
        raise InputError(
            "The folder has no ADNIMERGE table, and of the source "
            f"tables it lacks {quoted(absent)}."
        )
    phases = {phase.upper() for phase in options.phases}
    if options.field_strength != mri.UCSFFSX_TESLA or "ADNI1" not in phases:
        raise InputError(
            f"UCSFFSX has only ADNI1's scans at {mri.UCSFFSX_TESLA} T, and no later table is "
            "read. For these `phases` and `field_strength`, add ADNIMERGE to the folder."
        )
    if phases != {"ADNI1"}:
        download.notes.append("UCSFFSX has only ADNI1's scans, so later entrants have no volumes.")
    visits = read_diagnoses(download, options.phases)
    trials = [f"AVTOT{trial}" for trial in range(1, 6)]
    memory = download.read("NEUROBAT", trials, extras=extras)
    memory = memory.assign(RAVLT=memory[trials].sum(axis=1, skipna=False)).drop(columns=trials)
    parts = [
        download.read("ADAS", ["TOTAL13"]).rename(columns={"TOTAL13": "ADAS13"}),
        download.read("MMSE", ["MMSCORE"]).rename(columns={"MMSCORE": "MMSE"}),
        memory,
        mri.freesurfer_volumes(download, options.field_strength),
    ]
    table = pd.concat([visits, *map(_per_visit, parts)], axis=1)
    table = table[table.index.isin(visits.index.unique("Subject"), level="Subject")]
    return table.join(_demographics(download, visits["EXAMDATE"]), on="Subject")


def _alzbio3(download: Download) -> pd.DataFrame:
    table = download.read("UPENNBIOMK_MASTER", [*CSF, "BATCH"])
    is_median = table["BATCH"].str.upper() == "MEDIAN"
    # For comparing visits: each subject's batch that holds the baseline and the most follow-ups.
    runs = table[~is_median].dropna(subset=CSF, how="all")
    spans = runs.groupby(["Subject", "BATCH"])["Month"].agg(["min", "nunique"])
    spans = spans[(spans["min"] == 0) & (spans["nunique"] > 1)].sort_values(
        "nunique", kind="stable"
    )
    together = runs.merge(spans.groupby("Subject").tail(1).reset_index(), on=["Subject", "BATCH"])
    return _per_visit(table[is_median])[CSF].join(
        _per_visit(together)[CSF].add_suffix("_same_batch")
    )


def _elecsys(download: Download) -> pd.DataFrame:
    table = download.read("UPENNBIOMK_ROCHE_ELECSYS", ["ABETA42", "TAU", "PTAU"], ["COMMENT"])
    table = table.rename(columns={"ABETA42": "ABETA"})
    for name in CSF if "COMMENT" in table else []:
        pattern = rf"(?<![a-z-]){name.replace('PTAU', 'P-?TAU')}\w*\s*[<>]\s*(\d+)"
        limit = table["COMMENT"].astype("string").str.extract(pattern, flags=re.IGNORECASE)[0]
        table[name] = table[name].fillna(limit.astype(float))
    return _per_visit(table)[CSF]


def read_download(download: Download, options: Adni, named: list[str]) -> tuple[pd.DataFrame, str]:
    """One row per visit, with any further `named` columns, and the name of the CSF assay."""
    extras = [name for name in dict.fromkeys(named) if name not in COLUMNS]
    read = _from_adnimerge if download.find("ADNIMERGE") else _from_source_tables
    table = read(download, options, extras)
    if table.empty:
        raise InputError(
            f"No subject entered in {quoted(options.phases)}. Set `phases` under [adni]."
        )
    table["DX"] = without_other_dementias(download, table["DX"])
    assay = options.assay or ("alzbio3" if download.find("UPENNBIOMK_MASTER") else "elecsys")
    if assay == "alzbio3":
        table = table.drop(columns=CSF, errors="ignore").join(_alzbio3(download))
    elif download.find("UPENNBIOMK_ROCHE_ELECSYS") or not set(CSF) <= set(table):
        table = table.drop(columns=CSF, errors="ignore").join(_elecsys(download))
    if download.find("FOXLABBSI"):
        table = table.join(_per_visit(mri.atrophy_rates(download, options.field_strength)))
    return table.reset_index(), assay
