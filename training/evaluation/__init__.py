"""Benchmarks on real and synthetic images."""
