"""Draws the race's medians."""

from matplotlib.figure import Figure

from benchmarks.race import OURS, PEERS

SHOWN = ("sequential", "16 threads", "64 tasks", "fan-out of 100")
COLOURS = dict(zip((OURS, *PEERS), ("#1f6feb", "#8b949e", "#c9a227"), strict=True))


def draw(results, path):
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False, sharey=True)[0]
    for axes, (kind, rates) in zip(panels, results.items(), strict=True):
        for offset, (name, colour) in enumerate(COLOURS.items()):
            found = {n + offset * 0.27: rates[w].get(name) for n, w in enumerate(SHOWN)}
            if found := {y: rate for y, rate in found.items() if rate}:
                bars = axes.barh(list(found), list(found.values()), 0.25, color=colour, label=name)
                axes.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=8)
        axes.set(title=kind, xlabel="handoffs a second", ylim=(len(SHOWN) - 0.2, -0.3))
        axes.set_yticks([n + 0.27 for n in range(len(SHOWN))], SHOWN)
        axes.margins(x=0.12)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=110)
