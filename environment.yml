name: rsclust
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - click>=8.2
  - filelock>=3.25
  - jinja2>=3.1
  - libgdal-hdf5
  - libgdal-jp2openjpeg
  - libgdal-netcdf
  - msgspec>=0.20
  - numba>=0.61
  - numpy>=2.0
  - pillow>=10.1
  - platformdirs>=4
  - pyogrio>=0.10
  - rasterio>=1.4
  - scikit-learn>=1.5
  - scipy>=1.13
  - shapely>=2.1
  - tqdm>=4.66
  - zstandard>=0.23
  - pip
  # pip adds rsclust from this folder, and the few small packages that are not listed above.
  - pip:
      - .
