"""Column-wise preparation of tables for learning."""
