"""`mrtune run`. It and everything that it imports need only the standard library of Python 3.9."""
