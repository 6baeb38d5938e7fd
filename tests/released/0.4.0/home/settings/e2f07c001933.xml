<?xml version='1.0' encoding='utf-8'?>
<configuration>
<property><name>mapreduce.input.fileinputformat.split.minsize</name><value>210763776</value></property>
<property><name>mapreduce.task.io.sort.mb</name><value>8</value></property>
<property><name>mapreduce.map.sort.spill.percent</name><value>0.6</value></property>
<property><name>mapreduce.task.io.sort.factor</name><value>128</value></property>
<property><name>yarn.app.mapreduce.am.resource.mb</name><value>1024</value></property>
<property><name>yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms</name><value>100</value></property>
<property><name>mapreduce.map.java.opts</name><value>-XX:+UseSerialGC</value></property>
<property><name>mapreduce.reduce.java.opts</name><value>-XX:TieredStopAtLevel=1</value></property>
<property><name>yarn.app.mapreduce.am.command-opts</name><value>-Xmx640m -XX:TieredStopAtLevel=1</value></property>
</configuration>