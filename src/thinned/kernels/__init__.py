"""Numba kernels for fully connected nets that skip zeros. `docs/architecture.md` has the layout."""
