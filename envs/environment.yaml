# What jobs run in under `--sdm conda`, at the versions of requirements.lock. dpsweep itself is linked in at launch.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - datasets==5.2.0
      - filelock==4.7.0
      - huggingface_hub==2.8.0
      - matplotlib==3.11.2
      - numpy==2.4.6
      - opacus==1.6.0
      - openpyxl==3.1.5
      - pandas==3.1.2
      - platformdirs==4.16.0
      - pooch==1.9.0
      - psutil==7.2.2
      - pyarrow==27.0.0
      - pydantic==2.14.4
      - PyYAML==6.0.5
      - requests==2.34.2
      - safetensors==0.8.0
      - scipy==1.17.1
      - seaborn==0.13.2
      - tokenizers==0.23.3
      - torch==2.13.0
      - tqdm==4.70.2
      - transformers==5.27.1
      - urllib3==2.8.1
