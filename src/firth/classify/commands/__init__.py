"""The verbs of classifiers and regressors, and their results for people to read."""
