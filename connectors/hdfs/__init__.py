"""Lists, reads, creates and deletes HDFS paths, over WebHDFS or else through pydoop."""

from connectors.hdfs.client import Hdfs
from connectors.hdfs.transport import FileStatus

__all__ = ["FileStatus", "Hdfs"]
