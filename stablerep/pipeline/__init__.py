"""What the stages share: spec files, the runner, the store and the figure style."""
