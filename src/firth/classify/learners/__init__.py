"""The ways to make a scorer, each beside the public class that has its options."""
