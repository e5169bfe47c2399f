# `python tasks.py docs` builds the manual into site/. docs/site_hooks.py lays the site out as the
# repository is, so paths below start at its root.
site_name: rsclust
use_directory_urls: false # So that the pages also open from a disk.
hooks: [docs/site_hooks.py]
extra_css: [docs/site.css]
extra_javascript: [docs/site.js]

theme:
  name: readthedocs
  highlightjs: false # It would come from the network.
  navigation_depth: 2

plugins:
  - search:
      # Not at hyphens, so that an option or a message's code is one word.
      separator: '[\s,;=/()]+'

markdown_extensions:
  - toc: { permalink: "#" }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: README.md
      - docs/install.md
      - docs/tutorial.md
      - docs/concepts.md
      - docs/coming-from.md
  - Make a map:
      - docs/from-labels.md
      - docs/second-round.md
      - docs/without-labels.md
      - docs/aerial.md
      - docs/series.md
      - docs/cubes.md
      - docs/radar.md
      - docs/change.md
  - Run and deliver:
      - docs/deliver.md
      - docs/batches.md
      - docs/monitoring.md
      - docs/qgis.md
      - docs/python.md
  - Reference:
      - docs/commands.md
      - docs/python-reference.md
      - docs/inputs.md
      - docs/products.md
      - docs/outputs.md
      - Messages: docs/messages.md
      - docs/methods.md
  - The project:
      - Accuracy figures: docs/accuracy-figures.md
      - docs/performance.md
      - sample_data/README.md
      - CHANGELOG.md
      - CONTRIBUTING.md
