"""What a run on minibatches does: its largest safe step, its noise, and how long it takes."""
