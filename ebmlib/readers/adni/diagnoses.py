"""ADNI's diagnoses, in the codes of each phase, and the dementias that aren't Alzheimer's."""

import pandas as pd

from ebmlib.errors import InputError, quoted
from ebmlib.readers.adni.download import KEY, Download

_GROUPS = {1: "CN", 2: "MCI", 3: "AD"}
_AFTER_CHANGE = {1: 1, 7: 1, 9: 1, 2: 2, 4: 2, 8: 2, 3: 3, 5: 3, 6: 3}
_OTHER_CAUSE = 2  # in DXDDUE, where 1 is Alzheimer's disease


def read_diagnoses(download: Download, phases: list[str]) -> pd.DataFrame:
    codes = ["DIAGNOSIS", "DXCURREN", "DXCHANGE"]
    table = download.read("DXSUM", [], [*codes, "PHASE", "EXAMDATE"])
    if not table.columns.isin(codes).any():
        raise InputError(f"DXSUM has none of the columns {quoted(codes)}.")
    known = table.reindex(columns=codes)
    state = known.assign(DXCHANGE=known["DXCHANGE"].map(_AFTER_CHANGE)).bfill(axis=1)["DIAGNOSIS"]
    visits = table.assign(DX=state.map(_GROUPS)).groupby(KEY).first()
    if "PHASE" in visits:
        entered = visits["PHASE"].groupby("Subject").transform("first").str.upper()
        visits = visits[entered.isin([phase.upper() for phase in phases])]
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
