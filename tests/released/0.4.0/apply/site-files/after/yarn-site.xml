<?xml version="1.0"?>
<configuration>
  <property><name>mapreduce.task.io.sort.factor</name><value>64</value></property>
</configuration>
