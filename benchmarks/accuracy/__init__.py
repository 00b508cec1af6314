"""Does following the advice of `fit` raise AP? Run `python -m benchmarks.accuracy FOLDER`."""
