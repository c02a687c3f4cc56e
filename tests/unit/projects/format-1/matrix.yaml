# With a lock as format 1 was first written. Its AMD hashes, commit and digests are those of stand-ins.
version: 1
matrix:
  - {rocm: 7.2.4, python: 3.12, torch: 2.9, gpus: gfx942, extensions: [xformers, composable_kernel], packages: [six]}
