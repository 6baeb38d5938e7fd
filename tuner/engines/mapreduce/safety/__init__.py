"""MapReduce's rules against failing a job or changing its output."""
