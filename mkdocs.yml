site_name: tokenloom
site_dir: build/site
# So that the site also opens from a folder.
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
extra_css: [reference/site.css]
extra:
  generator: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [.ci/site_pages.py]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [core/src, native/src, plugins/*/src]
          options:
            extensions: [.ci/site_objects.py]
            allow_inspection: false
            preload_modules: [tokenloom, tokenloom_native]
            docstring_style: null
            filters: ["!^_", "!^model_config$", "!^model_post_init$", "^__(call|iter|aiter|getitem)__$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_if_no_docstring: true
            show_labels: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - Start here:
      - Overview: index.md
      - tutorial.md
      - installing.md
      - models.md
      - generating.md
      - examples.md
  - Guides:
      - extraction.md
      - learning.md
      - batch.md
      - json-schema.md
      - grammars.md
      - chat.md
      - server.md
      - search.md
      - plugins.md
      - migrating.md
  - Reference:
      - reference/python.md
      - reference/options.md
      - reference/commands.md
      - reference/http.md
      - reference/environment.md
      - reference/limits.md
      - changelog.md
  - Internals:
      - architecture.md
      - performance.md
      - contributing.md
