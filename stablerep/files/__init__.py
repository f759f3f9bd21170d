"""Tables and named arrays from files, whatever they stand for."""
