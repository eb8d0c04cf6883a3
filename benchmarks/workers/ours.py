import polytome
from benchmarks.workers.shared import fit_and_predict, load_table


def table(folder, model, seed, **settings):
    estimator = getattr(polytome, model)(random_state=seed, **settings)
    return fit_and_predict(estimator, *load_table(folder))
