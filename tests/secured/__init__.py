"""Tests against a real Hadoop with Kerberos, TLS only, and high availability."""
