"""Coverage-guided fuzzing of our parsers. Each must end in a result or in our own error."""
