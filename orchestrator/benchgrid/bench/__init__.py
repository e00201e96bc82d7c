"""`bench`: times benchmarks in interleaved rounds, and compares the cells."""
