"""What became of a job and what it used. `report` has the whole answer."""
