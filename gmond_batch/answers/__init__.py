"""A file for each question. An answer is a plain value: it decides, and prints nothing."""
