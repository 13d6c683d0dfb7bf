"""What a trained model keeps: arrays, and the way from rows to scores."""
