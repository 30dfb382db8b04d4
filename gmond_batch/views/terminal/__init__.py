"""What all screens share: colours, bars, tables and lists of hosts."""
