"""Speed against peers, as ratios within one run. `make bench` runs them; CI does not."""
