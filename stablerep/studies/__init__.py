"""What goes beyond the paper: the survey, control, and two studies of deep critics."""
