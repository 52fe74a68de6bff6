"""The heat map of biomarkers by stage is coloured in the SDs that its rows' labels count."""

import pandas as pd
import pytest

import ebmlib
from ebmlib.notebook import describing


@pytest.mark.filterwarnings("ignore::ebmlib.FitWarning")
def test_a_value_at_a_z_level_is_coloured_as_that_level(clinic, write_study, tmp_path):
    study = write_study(clinic, more="z_levels = [1, 3]\n")
    study.write_text(study.read_text().replace('"paper"', '"joint"'))
    analysis = ebmlib.Analysis(study, output_dir=tmp_path / "out")
    model = analysis.model
    levels = pd.DataFrame({"Tau": model.events_["level"].dropna()})
    scores, whose = describing.in_sds(analysis.cohort, model, levels, model.preprocess(analysis.X))
    assert scores["Tau"].tolist() == pytest.approx([1, 3], abs=1e-3)
    assert whose == "controls'"
