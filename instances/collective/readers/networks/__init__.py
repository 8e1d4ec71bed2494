"""What cluster tools print about the network between machines."""
