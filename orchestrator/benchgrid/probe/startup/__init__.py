"""A folder for PYTHONPATH, from which Python imports `sitecustomize` as it starts."""
