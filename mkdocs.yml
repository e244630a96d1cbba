site_name: taxasieve
site_description: Identify and count aquatic organisms in images, and know which answers to trust

# The site opens from a folder without the internet, so links name files and no script is fetched.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css: [style.css]

hooks:
  - docs/hooks/outside_pages.py
  - docs/hooks/reference.py
  - docs/hooks/offline_search.py
exclude_docs: /hooks/

# With --strict, each warning fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: |
  /licence.md
  /citation.md

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - tutorial-trays.md
      - tutorial-assessment.md
  - Make a model:
      - guides/frames.md
      - guides/training.md
      - guides/invertebrates.md
      - guides/exploring.md
      - guides/evaluating.md
      - guides/imbalance.md
  - Use it:
      - guides/predicting.md
      - guides/counting.md
      - guides/reviewing.md
      - guides/assessing.md
      - guides/biomass.md
      - guides/detection.md
      - guides/station.md
      - guides/publishing.md
      - python.md
  - Look up:
      - reference/instruments.md
      - reference/tables.md
      - reference/outputs.md
      - files.md
      - reference/commands.md
      - configuration.md
      - reference/python.md
      - reference/glossary.md
      - Upgrading: changelog.md
  - How well it works:
      - figures.md
      - reference/methods.md
      - The pretrained network: model-card.md
  - For programmers:
      - architecture.md
      - new-instrument.md
      - new-network.md
      - new-estimator.md
