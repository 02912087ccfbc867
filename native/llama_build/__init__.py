"""Finds or builds the llama.cpp that the binding is compiled against. It runs only at build time."""
