"""What the five GPU targets share."""
