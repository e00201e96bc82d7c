"""What a grid shows without running anything: groups of failures, their conditions, rates and margins."""
