# From a checkout: conda env create -f envs/environment.yaml, then pip install --no-deps . inside it.
name: dpsweep
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --requirement requirements.lock
