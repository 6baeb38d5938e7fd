"""Gets settings into a command's jobs. It is part of `mrtune run`: Python 3.9, standard library."""
