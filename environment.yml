name: ebmlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      # This checkout. pyproject.toml has the one list of libraries.
      - --editable .[lab,test]
