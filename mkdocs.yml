site_name: fibseg
use_directory_urls: false  # so that the site opens from a folder, with no server
exclude_docs: keywords.py

theme:
  name: material
  font: false  # the pages fetch nothing
  features: [navigation.sections, content.code.copy]

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., sample_data]
          options:
            docstring_style: numpy
            extensions: [docs/keywords.py]
            docstring_section_style: list
            docstring_options: {warnings: false}
            heading_level: 3
            inherited_members: true
            members_order: alphabetical
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.superfences
  - tables
  - toc: {permalink: true}

nav:
  - Start: index.md
  - For clinicians:
      - install.md
      - tutorial.md
      - tutorial-bundles.md
      - app.md
      - views.md
      - correcting.md
      - case.md
      - tracts.md
      - plan.md
      - report.md
      - dicom.md
  - Scripts and batches:
      - commands.md
      - scripting.md
      - batch.md
      - study.md
      - scans.md
      - clustering.md
      - measures.md
      - formats.md
      - ensemble.md
      - ensemble-engine.md
  - Reference:
      - python.md
      - reference/segmentation.md
      - reference/ensemble.md
      - reference/commands.md
      - case-file.md
  - Validation:
      - validation/index.md
      - validation/tracts.md
      - validation/clustering.md
      - validation/scans.md
      - validation/measures.md
      - validation/study.md
      - validation/dicom.md
      - validation/formats.md
      - validation/app.md
      - validation/ensemble.md
  - contributing.md
  - credits.md
