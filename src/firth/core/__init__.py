"""What every model stands on: options, errors, the model file, progress and threads."""
