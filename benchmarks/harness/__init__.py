"""What the benchmarks share: sizes, random weights, timing, and the two sides of a comparison."""
