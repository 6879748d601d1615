"""Fit optbinning's default scorecard, and print its test Gini and the CPU seconds of its binning.

It imports nothing from outfold, so that it can run in an environment of its own.
"""

import sys
import time

import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

for directory in sys.argv[1:]:
    train, test = (pd.read_csv(f"{directory}/{part}.csv") for part in ("train", "test"))
    y_train, y_test = train.pop("bad"), test.pop("bad")
    categorical = list(train.select_dtypes(exclude="number"))
    train, test = (frame.astype(dict.fromkeys(categorical, object)) for frame in (train, test))
    start = time.process_time()
    BinningProcess(list(train), categorical_variables=categorical).fit(train, y_train)
    seconds = time.process_time() - start
    binning = BinningProcess(list(train), categorical_variables=categorical)
    scorecard = Scorecard(binning, LogisticRegression(max_iter=1000)).fit(train, y_train)
    print(2 * roc_auc_score(y_test, scorecard.predict_proba(test)[:, 1]) - 1, seconds)
