files:
  library_run:
    output: pyproject
    pyproject_dir: libtiny
    extras: {table: project}
    includes: [nvidia]
dependencies:
  nvidia:
    specific:
      - output_types: pyproject
        matrices:
          - matrix: {cuda: "11.*"}
            packages: ["nvidia-cuda-runtime-cu11>=11.8,<12"]
          - matrix: {cuda: "12.*"}
            packages: ["nvidia-cuda-runtime-cu12>=12.0,<13"]
          - matrix: {cuda: "13.*"}
            packages: ["nvidia-cuda-runtime>=13.0,<14"]
          - matrix:
            packages: []
