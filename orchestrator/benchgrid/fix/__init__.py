"""`fix`: writes the smallest patch for a cause, and proves it on a copy of the project."""
