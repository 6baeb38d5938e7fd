<?xml version="1.0"?>
<configuration>
  <property><name>yarn.resourcemanager.hostname</name><value>resourcemanager.invalid</value></property>
</configuration>
