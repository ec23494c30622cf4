"""Kernel similarity rough sets on the wine data: the measures by threshold, Algorithm 1 and Definition 12."""

import gran_gpu as gg
from gran_gpu.plots import save_figure

wine = gg.read_table("sample:wine")
profile = gg.approximation_profile(wine, width=0.4**0.5, thresholds=[0.57, 0.73, 0.8, 0.85, 0.95])
save_figure(profile.plot(), "kernel_similarity.png")

for tol in (0, 0.01):
    names = gg.reduct(wine, criterion="kernel_combination", tol=tol).names
    is_reduct = gg.is_reduct(wine, attributes=names, criterion="kernel_combination")
    print(f"tol={tol}: {len(names)} of {len(wine.names)} attributes, exact reduct: {is_reduct}")
