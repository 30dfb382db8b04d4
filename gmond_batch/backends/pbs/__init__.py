"""What Torque and OpenPBS have kept in common from their ancestor, PBS."""
