"""Emit each word with the word that follows it."""

import sys

for line in sys.stdin:
    words = line.split()
    sys.stdout.write("".join(f"{words[i - 1]}\t{words[i]}\n" for i in range(1, len(words))))
