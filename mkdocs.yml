site_name: farm-hf
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            merge_init_into_class: true
            separate_signature: true
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
nav:
  - index.md
  - Jobs:
      - training.md
      - constrain.md
      - classifier.md
      - identity-terms.md
      - chat-models.md
      - rewards.md
      - search.md
      - erasing.md
      - codebook.md
      - language-models.md
      - report.md
  - results.md
  - Look-up:
      - paper.md
      - command-line.md
      - files.md
      - reference.md
      - saved-format.md
      - serving.md
      - troubleshooting.md
      - other-tools.md
  - The code:
      - architecture.md
      - extending.md
