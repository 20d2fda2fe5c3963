site_name: rigloop
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Tutorial: index.md
  - Experiments:
      - experiments.md
      - conditioning.md
      - tasks.md
      - testing.md
  - Rigs:
      - rigs.md
      - drivers/index.md
      - drivers/firmware.md
      - drivers/firmata.md
      - drivers/nidaq.md
      - drivers/bpod.md
      - drivers/bpod-analog.md
      - drivers/writing.md
      - screen.md
      - safety.md
  - Imaging:
      - imaging.md
      - scanimage.md
      - imaging-methods.md
      - imaging-file.md
  - A lab's day:
      - monitor.md
      - subjects.md
      - studies.md
  - Data:
      - reports.md
      - files.md
      - stream.md
      - align.md
  - Analyses:
      - analyses/fit.md
      - analyses/predict.md
      - analyses/compare.md
      - analyses/sequences.md
  - The project:
      - speed.md
      - architecture.md
      - contributing.md
