"""Classifiers and regressors. An estimator has a learner, and keeps the scorer that it made."""
