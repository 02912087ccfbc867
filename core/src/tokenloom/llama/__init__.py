"""The llama.cpp backend, its samplers, and fitting."""
