# The Makefile installs the pinned tools, so these hooks and CI agree.
repos:
  - repo: local
    hooks:
      - id: format
        name: ruff and black
        entry: make format
        language: system
        types: [python]
        pass_filenames: false
      - id: lint
        name: ruff, black and mypy
        entry: make lint
        language: system
        types: [python]
        pass_filenames: false
