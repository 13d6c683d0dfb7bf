"""What a job is: a kind of work, as verbs that any front end can offer."""
