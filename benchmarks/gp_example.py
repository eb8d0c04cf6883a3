"""The three-class example beside GPflow, by L-BFGS and by MCMC."""

import numpy as np

from benchmarks.harness import print_table


def beside_gpflow(run):
    from polytome.gp.mcmc import diagnose

    contenders = ((None, "our_gp"), ("gpflow", "gpflow_gp"))
    repeats = 1 if run.quick else 3

    def median(environment, module, name, fits):
        results = [run.call(environment, f"{module}.example", fits=fits) for _ in range(repeats)]
        return np.median([result[name] for result in results])

    scripts = [median(*each, "process_seconds", 1) for each in contenders]
    refits = [median(*each, "seconds", 2) for each in contenders]
    elbos = [run.call(env, f"{module}.example", fits=1)["elbo"] for env, module in contenders]
    chains = [run.call(env, f"{module}.mcmc") for env, module in contenders]
    r_hat, effective = zip(*(diagnose(chain["draws"]) for chain in chains), strict=True)
    rates = [each.min() / chain["seconds"] for each, chain in zip(effective, chains, strict=True)]
    rows = [
        ["Final ELBO", *(f"{elbo:.3f}" for elbo in elbos)],
        ["Whole script, times faster", f"{scripts[1] / scripts[0]:.1f}", 1],
        ["Second fit, times faster", f"{refits[1] / refits[0]:.1f}", 1],
        ["MCMC, largest R-hat", *(f"{each.max():.3f}" for each in r_hat)],
        ["MCMC, smallest bulk effective sample size", *(f"{each.min():.0f}" for each in effective)],
        ["MCMC, effective samples a second, times more", f"{rates[0] / rates[1]:.1f}", 1],
    ]
    print_table("The three-class example", ["", "Polytome", "GPflow"], rows)
