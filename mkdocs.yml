site_name: bayesglm
site_description: Bayesian generalized linear models
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks:
  - docs/hooks.py
watch:
  - README.md
  - bayesglm

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
extra_css:
  - style.css

markdown_extensions:
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            # Many methods are functions from other modules, which only an import reveals.
            force_inspection: true
            docstring_style: null
            extensions: [docs/reference.py]
            filters: ["!^_"]
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            separate_signature: true
            line_length: 90
            merge_init_into_class: true

nav:
  - Home: index.md
  - Start:
      - walkthrough-separation.md
      - walkthrough-counts.md
      - walkthrough-curve.md
      - walkthrough-sleep.md
      - walkthrough-survey.md
      - datasets.md
      - coming-from.md
  - Write a model:
      - formulas.md
      - families.md
      - responses.md
      - curves-and-groups.md
      - priors.md
      - hyperparameters.md
  - Report a fit:
      - results.md
      - prediction.md
      - effects.md
      - gallery.md
  - Check and compare:
      - checks.md
      - comparison.md
  - Put a fit to work:
      - saving.md
      - learning.md
      - scikit-learn.md
  - Go larger or further:
      - dask.md
      - many-parameters.md
      - any-objective.md
  - How it works:
      - methods.md
      - benchmarks.md
      - exponential-family.md
      - code-map.md
  - API reference:
      - api/models.md
      - api/families.md
      - api/priors.md
      - api/results.md
      - api/reports.md
      - api/errors.md
