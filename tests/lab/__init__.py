"""What the tests, the demo and the benchmark share: real servers on loopback, and helpers."""
