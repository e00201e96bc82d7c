"""All the runs in a results folder: finding them, and keeping a short record of each in an index."""
