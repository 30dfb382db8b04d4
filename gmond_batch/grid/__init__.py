"""What a grid site publishes about its batch system."""
