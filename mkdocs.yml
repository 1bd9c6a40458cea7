site_name: hbprior
docs_dir: build/manual  # `make docs` gathers the pages there
site_dir: build/site
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 2
            inherited_members: true
            filters:
              - "!^_"
              - "!^(as_fitted|restored|awaits_pool|held_out|label_parts|levelled|n_weights|with_terms)$"
              - "!^(learn_in_folds|learn_on|learner)$"
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
            docstring_options: {warnings: false}

validation:
  nav: {omitted_files: warn}
  links: {anchors: warn, unrecognized_links: warn}

nav:
  - Start: README.md
  - Worked examples:
      - docs/examples/forecast.md
      - docs/examples/trial.md
      - docs/examples/screening.md
  - Tables:
      - docs/choosing.md
      - docs/tables.md
      - docs/many-tasks.md
      - docs/outcomes.md
      - docs/time.md
      - docs/effects.md
      - docs/decisions.md
      - docs/mcmc.md
      - docs/exchange.md
      - docs/papers.md
  - Text:
      - docs/text.md
      - docs/labelling.md
      - docs/production.md
  - Reference:
      - docs/coming-from.md
      - docs/commands.md
      - docs/api.md
      - docs/file-format.md
      - docs/results.md
      - docs/architecture.md
      - CHANGELOG.md
  - Models:
      - models/empirical-bayes/README.md
      - models/many-tasks/README.md
      - models/blocks/README.md
      - models/generic/README.md
      - models/finder/README.md
      - models/ensemble/README.md
      - models/pair-covariance/README.md
      - models/hierarchical/README.md
