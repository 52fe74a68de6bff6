"""Rebuild table.csv: python data/synthetic-adni/build.py"""

from pathlib import Path

from ebmlib.cohort.simulate import synthetic_adni

if __name__ == "__main__":
    table = synthetic_adni(seed=0)
    table.to_csv(Path(__file__).with_name("table.csv"), index=False, float_format="%.10g")
