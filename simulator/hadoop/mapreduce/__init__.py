"""MapReduce's parameters, configuration rules and job records."""
