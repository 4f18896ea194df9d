"""LoCoMo's rules on top of NLTK and regex, as an oracle for the Go scorer.

Reads a JSON object of words and cases, and writes their stems and scores.
"""

import json
import string
import sys
from collections import Counter
from functools import cache
from statistics import fmean

import regex
from nltk.stem import PorterStemmer

stem = cache(PorterStemmer().stem)


def words(text):
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return regex.sub(r"\b(?:a|an|and|the)\b", " ", bare).split()


def f1(prediction, gold):
    p, g = (Counter(map(stem, words(text))) for text in (prediction, gold))
    shared = (p & g).total()
    return shared and 2 * shared / (p.total() + g.total())


def scores(category, prediction, gold):
    if category == "open-domain":
        gold = gold.partition(";")[0]
    exact = int(set(words(prediction)) == set(words(gold)))
    if category == "multi-hop":
        return exact, fmean(max(f1(p, g) for p in prediction.split(",")) for g in gold.split(","))
    return exact, f1(prediction, gold)


asked = json.load(sys.stdin)
stems = [stem(word) for word in asked["words"]]
json.dump({"stems": stems, "scores": [scores(*case) for case in asked["cases"]]}, sys.stdout)
