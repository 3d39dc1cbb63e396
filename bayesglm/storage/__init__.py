"""A fit to and from one netCDF file. docs/saving.md describes the format."""
