"""kwfast's own HDF5 files."""
