"""A recorded cluster for each backend, as `--demo` replays them."""
