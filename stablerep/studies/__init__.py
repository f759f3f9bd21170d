"""What goes beyond the paper: control, and the two studies of deep critics."""
