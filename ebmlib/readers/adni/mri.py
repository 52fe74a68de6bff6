"""ADNI's MRI tables: FreeSurfer's volumes, and atrophy from the boundary shift integral."""

import numpy as np
import pandas as pd

from ebmlib.readers.adni.download import KEY, Download

_WHOLE_BRAIN = [11, 12, 16, 17, 18, 19, 20, 29, 42, 53, 61, 65, 70, 71, 75, 76, 77, 78, 79, 88]
_WHOLE_BRAIN += [101, 112, 120, 124, 128]
REGIONS = {
    "Hippocampus": ["ST29SV", "ST88SV"],
    "Entorhinal": ["ST24CV", "ST83CV"],
    "Fusiform": ["ST26CV", "ST85CV"],
    "MidTemp": ["ST40CV", "ST99CV"],
    "Ventricles": ["ST30SV", "ST37SV", "ST89SV", "ST96SV"],
    "WholeBrain": [f"ST{number}SV" for number in _WHOLE_BRAIN],
    "ICV": ["ST10CV"],
}
UCSFFSX_TESLA = 1.5  # the table holds ADNI1's scans at this strength, and no others
_REGIONAL = {
    "Hippocampus": ["LHIPQC", "RHIPQC", "HIPPOQC"],
    "Fusiform": ["TEMPQC"],
    "MidTemp": ["TEMPQC"],
    "Ventricles": ["VENTQC"],
}
_RATINGS = ["OVERALLQC", *sorted({flag for flags in _REGIONAL.values() for flag in flags})]
_BAD_REGISTRATION = [4, 5]  # a failure, and a measure that other pathology affects


def holds_other(table: pd.DataFrame, column: str, wanted: float) -> pd.Series:
    """Rows whose column is filled in and holds another number, such as '3T' for 1.5."""
    text = table.reindex(columns=[column])[column].astype("string")
    number = text.str.extract(r"([\d.]+)")[0].astype(float)
    return number.notna() & (number != wanted)


def _flagged(scans: pd.DataFrame) -> pd.DataFrame:
    """Which of each scan's volumes failed quality control."""
    ratings = scans.reindex(columns=_RATINGS).astype("string").fillna("")
    ratings = ratings.apply(lambda column: column.str.lower())
    failed, overall = ratings == "fail", ratings["OVERALLQC"]
    flagged = {}
    for name in REGIONS:
        flagged[name] = failed[["OVERALLQC", *_REGIONAL.get(name, [])]].any(axis=1)
        if name not in ("Hippocampus", "ICV"):
            flagged[name] |= overall == "hippocampus only"
    return pd.DataFrame(flagged).astype(bool)


def failed_volumes(download: Download) -> pd.DataFrame:
    """For each visit, the volumes that failed in all of its scans."""
    scans = download.read("UCSFFSX", [], _RATINGS)
    return scans[KEY].join(_flagged(scans)).groupby(KEY).all()


def freesurfer_volumes(download: Download) -> pd.DataFrame:
    columns = [part for parts in REGIONS.values() for part in parts]
    table = download.read("UCSFFSX", columns, ["FLDSTRENG", *_RATINGS])
    table = table[~holds_other(table, "FLDSTRENG", download.field_strength)]
    volumes = pd.DataFrame(
        {name: table[parts].sum(axis=1, skipna=False) for name, parts in REGIONS.items()}
    ).mask(_flagged(table))
    fullest_first = volumes.isna().sum(axis=1).sort_values(kind="stable").index
    # One scan per visit, so that no volume is divided by another scan's head size.
    return table[KEY].join(volumes).loc[fullest_first].dropna(subset="ICV").drop_duplicates(KEY)


def atrophy_rates(download: Download) -> pd.DataFrame:
    """Loss in ml a year over the 12 months after each visit.

    The table gives total change since a base scan, so a rate is a difference within one series.
    """
    ids = ["LONIUID", "LONIUID_BASE"]
    scans = download.read(
        "FOXLABBSI",
        [*ids, "EXAMDATE", "KMNDBCBBSI", "HBSI_L", "HBSI_R"],
        ["MRSEQUENCE", "MRFIELD", "QC_PASS", "REGRATING", "HPACCEPT_L", "HPACCEPT_R"],
    )
    scans = scans[~holds_other(scans, "MRFIELD", download.field_strength)]
    checks = scans.reindex(columns=["REGRATING", "MRSEQUENCE"])
    failed = holds_other(scans, "QC_PASS", 1)
    rejected = holds_other(scans, "HPACCEPT_L", 1) | holds_other(scans, "HPACCEPT_R", 1)
    misregistered = checks["REGRATING"].isin(_BAD_REGISTRATION)
    flagged = np.column_stack([failed | misregistered, failed | rejected])
    brain, hippocampus = scans["KMNDBCBBSI"], scans["HBSI_L"] + scans["HBSI_R"]
    change = pd.DataFrame({"BrainAtrophy": brain, "HippocampalAtrophy": hippocampus}).mask(flagged)
    change *= np.where(change.median() < 0, -1, 1)  # brains shrink, whichever sign the release uses
    scan, base = (scans[column].astype("string").str.lstrip("Ii") for column in ids)
    is_base = scan.isin(base.dropna()) & (base.isna() | (base == scan))
    change[is_base.to_numpy(bool)] = 0.0

    series = scans[[*KEY, "EXAMDATE"]].assign(
        base=base.mask(is_base, scan),
        accelerated=checks["MRSEQUENCE"].astype(str).str.lower().str.startswith("acc"),
        **change.mask(flagged),
    )
    series = series.dropna(subset="base")
    later = series.assign(Month=series["Month"] - 12)
    pairs = series.merge(later, on=[*KEY, "base"], suffixes=("", "_later"))
    years = (pairs["EXAMDATE_later"] - pairs["EXAMDATE"]).dt.days / 365.25
    for name in change:
        pairs[name] = (pairs[f"{name}_later"] - pairs[name]) / years.where(years > 0)
    return pairs.sort_values("accelerated_later", kind="stable")[[*KEY, *change]]
