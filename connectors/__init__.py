"""All input and output: histories, YARN, HDFS, site files, launching and OpenFlow."""
