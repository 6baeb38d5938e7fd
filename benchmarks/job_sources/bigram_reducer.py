"""Emit each word's bigram count, distinct successors, most common successor and entropy."""

import math
import sys
from collections import Counter
from itertools import groupby
from operator import itemgetter

for word, pairs in groupby(map(str.split, sys.stdin), itemgetter(0)):
    successors = Counter(map(itemgetter(1), pairs))
    total = sum(successors.values())
    # fsum and the tie-break keep the result independent of the order of the values.
    entropy = math.fsum(n / total * math.log2(total / n) for n in successors.values())
    most_common = max(successors.items(), key=itemgetter(1, 0))[0]
    sys.stdout.write(f"{word}\t{total}\t{len(successors)}\t{most_common}\t{entropy:.4f}\n")
