name: ebmlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - beautifulsoup4>=4.13
  - filelock>=3.15
  - ipykernel>=6.29
  - ipywidgets>=8.1
  - jinja2>=3.1
  - joblib>=1.4
  - jupyterlab>=4.2
  - lazy-loader>=0.4
  - lifelines>=0.30.3
  - matplotlib-base>=3.9
  - narwhals>=2.0
  - numba>=0.61
  - numpy>=2.0
  - pandas>=2.2
  - papermill>=2.6
  - psutil>=6
  - pyarrow>=16
  - pydantic>=2.8
  - pyreadstat>=1.2.8
  - scikit-learn>=1.6
  - scipy>=1.13
  - seaborn-base>=0.13.2
  - threadpoolctl>=3.1
  - tqdm>=4.66
  # For the tests
  - arviz-stats>=0.7
  - distributed>=2024.8
  - hatchling>=1.27
  - hypothesis>=6.100
  - nbval>=0.11
  - openpyxl>=3.1
  - polars>=1.0
  - pytest>=8
  - pytest-xdist>=3.6
  # This checkout
  - pip
  - pip:
      # This brings python-calamine, whose conda build is too old.
      - --editable .
