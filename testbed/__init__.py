"""Real servers on loopback, for the tests, the example and the benchmarks."""
