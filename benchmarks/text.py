"""Reuters R52 from the raw text, at defaults, beside scikit-learn on tf-idf."""

from functools import partial

import numpy as np
import pandas as pd
from common import arguments, machine, print_header, print_row, seconds
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from thinned import DropoutClassifier

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--without-mlp", action="store_true", help="leave out the slowest peer")
    options = parser.parse_args()
    train, test = (pd.read_csv(options.data / "reuters-r52" / f"{part}.csv.gz") for part in ("train", "test"))
    tf_idf = partial(TfidfVectorizer, sublinear_tf=True, min_df=2, dtype=np.float32)
    models = {f"thinned, seed {seed}": DropoutClassifier(random_state=seed) for seed in range(3)}
    models["LinearSVC"] = make_pipeline(tf_idf(), LinearSVC())
    if not options.without_mlp:
        models["scikit-learn's MLP"] = make_pipeline(tf_idf(), MLPClassifier(random_state=0))
    DropoutClassifier().fit(train.text[:300], train.label[:300])  # compiles
    print(machine())
    print_header("model", "test error, %", "fit, s")
    for name, model in models.items():
        elapsed = seconds(partial(model.fit, train.text, train.label))
        print_row([name, 100 * (1 - model.score(test.text, test.label)), elapsed])
