"""Installs the packages that come from the sources. `repro` copies these files, so they import nothing of ours."""
