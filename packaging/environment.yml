# What scripts/dist builds the wheel with, and the libraries of cmake/libraries.txt that it bundles.
channels:
  - conda-forge
dependencies:
  - gcc_impl_linux-64 =14
  - sysroot_linux-64 =2.28
  - patchelf >=0.19
  - python =3.11
  - hdf5 2.2.* nompi_*
  - blosc =1.21.6
  - snappy =1.2.1
  - json-c
  - libdeflate
  - lz4-c
  - zlib
  - zstd
