site_name: dicast
site_description: Labels, scores and rankings from noisy ratings
use_directory_urls: false # so that the site also opens from a folder

theme:
  name: material
  font: false # the pages fetch nothing from the network
  features: [navigation.tabs, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [scripts/manual_site.py]
watch: [README.md, src]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            filters: ["!^_"]
            separate_signature: true
            docstring_section_style: list
            merge_init_into_class: true
            extensions: ["scripts/manual_site.py:Doctests"]
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
              warn_unknown_params: false # some are described together, as in "lower, upper: ..."

nav:
  - Home: index.md
  - Tutorials:
      - start.md
      - crowds.md
      - judges.md
      - ensembles.md
      - rules.md
  - How-to:
      - Bring your data: [exports.md, logs.md, gold.md, features.md, updating.md, crowdkit.md]
      - Get an answer: [groups.md, scores.md, ranking.md, studies.md]
      - Act on it: [abstain.md, next.md]
      - Go further: [compare.md, cluster.md, extending.md]
      - Other Bayesian models: [gp.md, mcmc.md, mixtures.md]
  - Methods:
      - Labels: [auto.md, features-method.md, idbcc.md, neural.md]
      - Groups, scores and rankings: [groups-method.md, scores-method.md, ranking-method.md]
      - Decisions: [abstain-method.md, next-method.md]
      - Other Bayesian models: [gp-method.md, mcmc-method.md, mixtures-method.md]
      - Measurements: [benchmarks.md, scale.md, paper.md, gp-benchmarks.md]
  - Reference:
      - glossary.md
      - commands.md
      - input.md
      - results.md
      - report.md
      - models.md
      - Python:
          - api.md
          - dicast: reference/dicast.md
          - dicast.models: reference/dicast.models.md
          - dicast.models.base: reference/dicast.models.base.md
          - dicast.plots: reference/dicast.plots.md
          - dicast.crowdkit: reference/dicast.crowdkit.md
          - dicast.mcmc: reference/dicast.mcmc.md
          - dicast.gp: reference/dicast.gp.md
          - dicast.mixtures: reference/dicast.mixtures.md
      - architecture.md
