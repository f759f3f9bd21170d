"""What the stages share: reading specs, running and caching work, saving results, and figures.

A stage is a command that runs an experiment. Its spec holds its settings, and its artifacts are
the files that it saves.
"""
