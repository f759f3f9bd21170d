"""Files and environments in; problems, batches and features out."""
