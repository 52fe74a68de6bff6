"""An ADNI download folder, joined into the columns of the paper's analysis."""

import re

import numpy as np
import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers.adni import mri
from ebmlib.readers.adni.download import KEY, Download

_GROUPS = {1: "CN", 2: "MCI", 3: "AD"}
_AFTER_CHANGE = {1: 1, 7: 1, 9: 1, 2: 2, 4: 2, 8: 2, 3: 3, 5: 3, 6: 3}
_OTHER_CAUSE = 2  # in DXDDUE, where 1 is Alzheimer's disease
CSF = ["ABETA", "PTAU", "TAU"]
ATROPHY = ["HippocampalAtrophy", "BrainAtrophy"]
COGNITION = ["RAVLT", "ADAS13", "MMSE"]
VOLUMES = ["Hippocampus", "Entorhinal", "MidTemp", "WholeBrain", "Fusiform", "Ventricles"]
COLUMNS = {*CSF, *ATROPHY, *COGNITION, *VOLUMES, "ICV", "Age", "Sex", "Education", "APOE4", "DX"}
_WORDS = {"cn": "CN", "nl": "CN", "mci": "MCI", "dementia": "AD", "ad": "AD"}


def read_diagnoses(download: Download) -> pd.DataFrame:
    codes = ["DIAGNOSIS", "DXCURREN", "DXCHANGE"]
    table = download.read("DXSUM", [], [*codes, "PHASE", "EXAMDATE"])
    if not table.columns.isin(codes).any():
        raise InputError(f"DXSUM has none of the columns {quoted(codes)}.")
    known = table.reindex(columns=codes)
    state = known.assign(DXCHANGE=known["DXCHANGE"].map(_AFTER_CHANGE)).bfill(axis=1)["DIAGNOSIS"]
    visits = table.assign(DX=state.map(_GROUPS)).groupby(KEY).first()
    if "PHASE" in visits:
        entered = visits["PHASE"].groupby("Subject").transform("first").str.upper()
        visits = visits[entered.isin(download.phases)]
    return visits.reindex(columns=["DX", "EXAMDATE"])


def without_other_dementias(download: Download, diagnosis: pd.Series) -> pd.Series:
    """Each visit's diagnosis, left blank where DXSUM puts a dementia down to another cause."""
    if not download.find("DXSUM"):
        download.notes.append(
            "The folder has no DXSUM table, so dementia of any cause counts as Alzheimer's disease."
        )
        return diagnosis
    causes = ["DXDDUE", "DXOTHDEM"]
    known = download.read("DXSUM", [], causes).groupby(KEY).first()
    due, other = (known.reindex(diagnosis.index, columns=causes)[name] for name in causes)
    excluded = (diagnosis == "AD") & ((due == _OTHER_CAUSE) | (due.isna() & (other == 1)))
    if excluded.any():
        download.notes.append(
            f"{excluded.sum()} visit(s) with dementia of another cause than Alzheimer's disease "
            "count as having no diagnosis."
        )
    return diagnosis.mask(excluded)


def _per_visit(table: pd.DataFrame) -> pd.DataFrame:
    """The first value on record for each visit; a baseline one comes before a screening one."""
    return table.groupby(KEY).first()


def _from_adnimerge(download: Download, extras: list[str]) -> pd.DataFrame:
    names = {"AGE": "Age", "PTEDUCAT": "Education", "PTGENDER": "Sex", "RAVLT_immediate": "RAVLT"}
    numbers = ["AGE", "PTEDUCAT", "APOE4", "RAVLT_immediate", "ADAS13", "MMSE", *VOLUMES, "ICV"]
    optional = ["ORIGPROT", "FLDSTRENG", *CSF]
    table = download.read("ADNIMERGE", [*numbers, "DX", "PTGENDER"], optional, extras)
    if "ORIGPROT" in table:
        table = table[table["ORIGPROT"].str.upper().isin(download.phases)].copy()
    other_scans = mri.holds_other(table, "FLDSTRENG", download.field_strength)
    table.loc[other_scans, [*VOLUMES, "ICV"]] = np.nan
    # In "MCI to Dementia" the last word is the present state.
    words = table["DX"].dropna().str.split().str[-1].str.lower()
    table["DX"] = words.map(_WORDS).fillna(table["DX"])
    visits = _per_visit(table.rename(columns=names))
    if download.field_strength == mri.UCSFFSX_TESLA and download.find("UCSFFSX"):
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


def _from_source_tables(download: Download, extras: list[str]) -> pd.DataFrame:
    needed = ["DXSUM", "ADAS", "MMSE", "NEUROBAT", "UCSFFSX", "PTDEMOG", "APOERES"]
    if absent := [name for name in needed if not download.find(name)]:
        raise InputError(
            "The folder has no ADNIMERGE table, and of the source "
            f"tables it lacks {quoted(absent)}."
        )
    if download.field_strength != mri.UCSFFSX_TESLA or "ADNI1" not in download.phases:
        raise InputError(
            f"UCSFFSX has only ADNI1's scans at {mri.UCSFFSX_TESLA} T, and no later table is "
            "read. For these `phases` and `field_strength`, add ADNIMERGE to the folder."
        )
    if set(download.phases) != {"ADNI1"}:
        download.notes.append("UCSFFSX has only ADNI1's scans, so later entrants have no volumes.")
    visits = read_diagnoses(download)
    trials = [f"AVTOT{trial}" for trial in range(1, 6)]
    memory = download.read("NEUROBAT", trials, extras=extras)
    memory = memory.assign(RAVLT=memory[trials].sum(axis=1, skipna=False)).drop(columns=trials)
    parts = [
        download.read("ADAS", ["TOTAL13"]).rename(columns={"TOTAL13": "ADAS13"}),
        download.read("MMSE", ["MMSCORE"]).rename(columns={"MMSCORE": "MMSE"}),
        memory,
        mri.freesurfer_volumes(download),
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


def read_download(
    download: Download, assay: str | None, named: list[str]
) -> tuple[pd.DataFrame, str]:
    """One row per visit, with any further `named` columns, and the name of the CSF assay."""
    extras = [name for name in dict.fromkeys(named) if name not in COLUMNS]
    read = _from_adnimerge if download.find("ADNIMERGE") else _from_source_tables
    table = read(download, extras)
    if table.empty:
        raise InputError(
            f"No subject entered in {quoted(download.phases)}. Set `phases` under [adni]."
        )
    table["DX"] = without_other_dementias(download, table["DX"])
    assay = assay or ("alzbio3" if download.find("UPENNBIOMK_MASTER") else "elecsys")
    if assay == "alzbio3":
        table = table.drop(columns=CSF, errors="ignore").join(_alzbio3(download))
    elif download.find("UPENNBIOMK_ROCHE_ELECSYS") or not set(CSF) <= set(table):
        table = table.drop(columns=CSF, errors="ignore").join(_elecsys(download))
    if download.find("FOXLABBSI"):
        table = table.join(_per_visit(mri.atrophy_rates(download)))
    return table.reset_index(), assay
