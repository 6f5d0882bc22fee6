site_name: LocalMath
site_description: A compiler for local laws, with the serial loop's bits on every backend
strict: true
use_directory_urls: false  # so that the site also works from a folder
theme:
  name: readthedocs
hooks:
  - tools/site_sources.py
markdown_extensions:
  - toc:
      permalink: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /source/

nav:
  - index.md
  - quickstart.md
  - numba.md
  - glossary.md
  - Writing laws:
      - language.md
      - parts.md
      - places.md
      - loops.md
      - numbers.md
      - functions.md
      - random.md
      - keyed.md
      - derivatives.md
      - explicit-form.md
      - limits.md
      - errors.md
  - Running them:
      - running.md
      - saving.md
      - shipping.md
      - inspection.md
      - schedules.md
      - levels.md
      - cuda.md
      - mpi.md
      - command-line.md
      - export.md
      - performance.md
  - Examples:
      - gallery.md
      - cellular.md
      - domain-compilers.md
      - stencil-programs.md
  - The compiler:
      - walkthrough.md
      - architecture.md
      - dialects.md
      - passes.md
      - fuzzing.md
      - contributing.md
