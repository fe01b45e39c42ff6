"""What every part of the package may use: types, files, seeds, threads and process groups."""
