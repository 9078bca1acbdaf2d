# From the top of a clone: conda env create -f environment.yml && conda activate scorelab
name: scorelab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[real-data,lab]
