"""From features, with a Problem or a Batch, to the small matrices that decide."""
