"""Draws the README's picture: average spending as each method estimates it from samples of the RAND data."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import robustlm
from robustlm.report.plots import COLOURS

FORMULA = "meddol ~ C(coins) + xage + female + disea + physlm + linc"
NAMES = {"catoni": "robustlm", "ols": "Least squares", "huber": "Huber", "lad": "LAD"}


def main():
    df = robustlm.datasets.load("randhie")
    truth, totals, errors = robustlm.fit(FORMULA, df, method="ols").fittedvalues, [], []
    for seed in range(1000):
        fits = robustlm.compare(FORMULA, df.sample(500, replace=True, random_state=seed), methods=list(NAMES)).results
        predictions = [res.predict(df) for res in fits.values()]
        totals.append([each.mean() for each in predictions])
        errors.append([np.sqrt(np.mean((each - truth) ** 2)) for each in predictions])
    figure, axes = plt.subplots(1, 2, figsize=(9, 2.6), sharey=True, layout="constrained")
    titles = ["Average predicted spending ($)", "Error of the predictions (RMS, $)"]
    for ax, values, title in zip(axes, (totals, errors), titles, strict=True):
        for row, (edges, colour) in enumerate(
            zip(np.percentile(values, [1, 25, 50, 75, 99], axis=0).T, COLOURS, strict=False)
        ):
            ax.hlines([row, row], edges[:2], edges[:2:-1], color=colour, linewidth=[1.5, 7])
            ax.plot(edges[2], row, "|", color="white", markersize=7)
        ax.set_title(title, loc="left", fontsize="medium", fontweight="bold", parse_math=False)
        ax.set_xlim(left=0)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].axvline(df.meddol.mean(), color="0.4", linestyle="--", linewidth=1)
    axes[0].text(df.meddol.mean(), 3, " true average", color="0.4", va="center")
    axes[0].set_yticks(range(len(NAMES)), NAMES.values())
    axes[0].set_ylim(3.6, -0.6)
    figure.supxlabel(
        "1,000 samples of 500 rows. Lines span the 1st to the 99th percentile, and bars the middle half.",
        fontsize="small",
    )
    figure.savefig(Path(__file__).parents[1] / "docs" / "rand.png", dpi=130)


if __name__ == "__main__":
    main()
