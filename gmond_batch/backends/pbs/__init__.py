"""The code for what Torque and OpenPBS both keep from their ancestor, PBS."""
