# The libraries of cmake/libraries.txt that a wheel bundles, on every system. See scripts/toolchain.
channels:
  - conda-forge
dependencies:
  - pip
  - python =3.11
  - hdf5 2.2.* nompi_*
  - blosc =1.21.6
  - snappy =1.2.1
  - json-c
  - libdeflate
  - lz4-c
  - zlib
  - zstd
