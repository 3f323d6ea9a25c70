site_name: ideology-lens
site_description: Find, monitor, ablate and steer perspective in language models.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
      toggle: { icon: material/weather-night, name: Switch to the dark theme }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal
      toggle: { icon: material/weather-sunny, name: Switch to the light theme }
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
plugins:
  - search
  - mkdocs-jupyter: { include: ["*.ipynb"], include_source: true }
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
markdown_extensions: [tables, pymdownx.superfences, { toc: { permalink: true } }]
validation: { anchors: warn, omitted_files: warn }
nav:
  - index.md
  - A real audit: audit.html
  - Tutorials:
      - tutorials/first_probe.ipynb
      - tutorials/lean.ipynb
      - tutorials/steering.ipynb
      - tutorials/ablation.ipynb
      - tutorials/space.ipynb
      - tutorials/own_axis.ipynb
      - tutorials/manifestos.ipynb
  - Guide: [probing.md, checks.md, steering.md, raters.md, lean.md, survey.md, scaling.md, compare.md, export.md, ablation.md, space.md, reports.md, figures.md, responsible-use.md]
  - How to: [how-to/models.md, how-to/offline.md, how-to/scale.md, how-to/judge.md]
  - Reference:
      [results.md, benchmarks.md, methods.md, data.md, api.md, commands.md, formats.md, limits.md, architecture.md]
