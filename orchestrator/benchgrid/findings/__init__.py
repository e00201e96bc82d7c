"""Pure functions over a grid: flake rates, attribution, margins, signatures, comparison."""
