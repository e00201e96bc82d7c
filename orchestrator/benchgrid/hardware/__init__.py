"""What a machine has: its CPU, its GPUs and the emulators that can stand in for others."""
