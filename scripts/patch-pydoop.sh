#!/bin/sh
# Ports the unpacked source of pydoop 2.0.0, in the directory $1, to Python 3.14.
set -eu
sed -i s/SafeConfigParser/ConfigParser/ "$1/pydoop/__init__.py"
# It frees memory without holding the GIL, which now crashes.
sed -i 's/PyMem_Free([^;]*);/{ auto gil = PyGILState_Ensure(); & PyGILState_Release(gil); }/' \
    "$1"/src/native_core_hdfs/hdfs_*.cc
# So does passing C pointers as if they were Python's objects.
sed -i -e 's/self->_fs, file, name, pymode/Py_None, Py_None, name, pymode/' \
    -e '/get file size for the SEEK_END/i ((FileInfo*)retval)->fs = self->_fs;' \
    -e '/get file size for the SEEK_END/i ((FileInfo*)retval)->file = file;' \
    "$1/src/native_core_hdfs/hdfs_fs.cc"
