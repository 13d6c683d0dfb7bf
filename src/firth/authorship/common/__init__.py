"""What attribution, verification and surveys share."""
