"""A file for each way to show an answer. A view draws, and decides nothing."""
