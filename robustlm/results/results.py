"""The result of a fit."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from robustlm.data.frames import PerRow
from robustlm.design.design import Design
from robustlm.errors import ConvergenceWarning, warn
from robustlm.fitting.fit import Fit
from robustlm.fitting.options import Options
from robustlm.inference.bounds import ratio
from robustlm.methods import Method
from robustlm.numerics.matrix import Array
from robustlm.report.listing import Listing
from robustlm.report.table import Table
from robustlm.results import prediction, rowwise, saving
from robustlm.results.calls import setting_of_design, updated
from robustlm.results.comparison import Comparison, compared_options
from robustlm.results.diagnostics import calibration
from robustlm.results.effects import averages, effects
from robustlm.results.effects.population import Population
from robustlm.results.effects.power import Plan, solve
from robustlm.results.effects.relativities import relativities
from robustlm.results.hypotheses import linear as hypotheses
from robustlm.results.hypotheses.anova import of_terms
from robustlm.results.model import Model
from robustlm.results.presentation import broom, equations, figures, notes, summary
from robustlm.results.record import Record
from robustlm.results.rowwise import RowResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from statsmodels.stats.contrast import ContrastResults, WaldTestResults


class Results:
    """A fitted model, with statsmodels' names. It cannot be changed, and its attributes are copies.

    For the multinomial family, ``params``, ``bse``, ``tvalues`` and ``pvalues`` are DataFrames, with a row for each
    term and a column for each class but the first.
    After a fit on a Dask DataFrame, results for each row are lazy Dask collections.

    Examples
    --------
    >>> df = robustlm.datasets.load("randhie")
    >>> res = robustlm.fit("meddol ~ female", df)
    >>> res.params.round(0).to_dict()
    {'Intercept': 141.0, 'female': 58.0}
    >>> res.nobs, res.df_model, res.df_resid, res.method, res.converged, res.certified
    (20190, 1, 20188, 'catoni', True, False)
    >>> res.family, res.delta, res.ridge, res.lasso, res.path, res.model.exog_names
    ('gaussian', 0.05, 0.0, 0.0, None, ['Intercept', 'female'])
    >>> bool(np.allclose(res.tvalues, res.params / res.bse)), bool(res.pvalues["female"] < 0.001)
    (True, True)
    >>> bool(np.allclose(res.fittedvalues + res.resid, df["meddol"])), int(res.weights.idxmin())
    (True, 2208)
    >>> 0 < res.rsquared_adj < res.rsquared < 1, res.n_iter > 0, res.excess_risk_bound > 0
    (True, True, True)
    """

    __slots__ = ("_record",)

    def __init__(self, record: Record) -> None:
        self._record = record

    def __repr__(self) -> str:
        return (
            f"<robustlm.Results: {self._record.spec.description}, method={self.method!r}, {self.nobs:,} rows; "
            "see .summary()>"
        )

    def __reduce__(self) -> tuple[object, ...]:
        return unpickle, saving.pickled(self._record)

    @property
    def params(self) -> pd.Series | pd.DataFrame:
        """The coefficients; NaN where aliased."""
        return self._record.labelled(self._record.params)

    def _by_term(self, values: Array) -> pd.Series | pd.DataFrame:
        return self._record.labelled(self._record.spread_out(values))

    @property
    def bse(self) -> pd.Series | pd.DataFrame:
        """The coefficients' standard errors; NaN for a penalised fit."""
        return self._by_term(self._record.bounds.se)

    @property
    def tvalues(self) -> pd.Series | pd.DataFrame:
        """The coefficients over their standard errors. The summary's t gives the p-value, and can be smaller."""
        return self._by_term(ratio(self._record.bounds.estimate, self._record.bounds.se))

    @property
    def pvalues(self) -> pd.Series | pd.DataFrame:
        """The least α at which each interval excludes 0."""
        return self._by_term(self._record.bounds.pvalues())

    def conf_int(self, alpha: float | None = None) -> pd.DataFrame:
        """Each coefficient's lower and upper bound, in columns 0 and 1.

        Parameters
        ----------
        alpha : float, optional
            The chance that an interval misses the truth; by default the fit's δ.

        Examples
        --------
        >>> res.conf_int().shape
        (3, 2)
        """
        return pd.DataFrame(self._record.interval(alpha).T, self._record.flat_index(), copy=False)

    def cov_params(self) -> pd.DataFrame:
        """The coefficients' covariance. Its diagonal is the square of ``bse``.

        Examples
        --------
        >>> bool(np.allclose(np.diag(res.cov_params()), res.bse**2))
        True
        """
        record = self._record
        return pd.DataFrame(
            record.spread_out(record.spread_out(record.covariance).T), record.flat_index(), record.flat_index()
        )

    @property
    def nobs(self) -> int:
        """The rows used, with repeats if there are frequency weights."""
        return self._record.facts.nobs

    @property
    def df_model(self) -> int:
        """The estimated coefficients and absorbed effects, not counting an intercept."""
        facts = self._record.facts
        return self.nobs - self.df_resid - facts.has_constant * self._record.spec.family.outputs

    @property
    def df_resid(self) -> int:
        """The rows less the estimated coefficients and absorbed effects."""
        return self._record.df_resid

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """A Series for each absorbed factor, on the link's scale. In all but the first, the first level is at 0."""
        factors, effects = self._record.spec.absorbed, self._record.fixed_effects
        parts = np.split(effects.values, np.cumsum([len(each.levels) for each in factors])) if effects else []
        return {
            each.label: pd.Series(values, each.levels.copy(), name=each.label, copy=True)
            for each, values in zip(factors, parts, strict=False)
        }

    @property
    def rsquared(self) -> float:
        """The share of the response's variation that the fitted means explain, from the uncapped residuals."""
        return float(self._record.totals.rsquared)

    @property
    def rsquared_adj(self) -> float:
        """R², adjusted for the number of coefficients."""
        rows = self.nobs - self._record.facts.has_constant
        free = self.nobs - (self.nobs - self.df_resid) / self._record.spec.family.outputs  # in each class's equation
        return 1 - (1 - self.rsquared) * rows / free if free > 0 else np.nan

    @property
    def resid(self) -> RowResults:
        """The response less the fitted mean, for each row used."""
        return rowwise.residuals(self._record)

    @property
    def fittedvalues(self) -> RowResults:
        """The fitted mean of each row used, on the response's scale."""
        return rowwise.fitted(self._record)

    @property
    def weights(self) -> RowResults:
        """The share of each row's residual that capping kept. For a block method it is its block's weight."""
        return rowwise.kept_shares(self._record)

    @property
    def converged(self) -> bool:
        """Whether the iteration ended before its limit."""
        return self._record.facts.converged

    @property
    def n_iter(self) -> int:
        """The iterations taken."""
        return self._record.facts.iterations

    @property
    def delta(self) -> float:
        """δ, the chance that an interval misses the truth. It is the default of every ``alpha``."""
        return self._record.facts.delta

    @property
    def method(self) -> str:
        """The method's name."""
        return self._record.facts.method

    @property
    def family(self) -> str:
        """The family's name."""
        return self._record.spec.family.name

    @property
    def ridge(self) -> float | dict[str, float]:
        """The ridge penalty, as given or as cross-validation chose it."""
        return copy.copy(self._record.facts.ridge)

    @property
    def lasso(self) -> float | dict[str, float]:
        """The lasso penalty, as given or as cross-validation chose it."""
        return copy.copy(self._record.facts.lasso)

    @property
    def path(self) -> pd.DataFrame | None:
        """The iterates of ``RobustDescent(keep_path=True)``."""
        path = self._record.facts.path
        return None if path is None else pd.DataFrame(path, columns=self._record.flat_index(), copy=True)

    @property
    def model(self) -> Model:
        """``endog`` and ``exog``, their names, and ``formula``."""
        return Model(self._record)

    @property
    def certified(self) -> bool:
        """True if the bounds are a theorem, given ``noise_sd``, and False if they are estimated from the sample."""
        return self._record.facts.noise_sd is not None

    @property
    def excess_risk_bound(self) -> float:
        """An estimated 1 − δ bound on the mean squared distance from the best linear predictor, on the link's scale."""
        return self._record.excess_risk

    def predict(self, new: object = None) -> RowResults:
        """The predicted mean: a probability in the class families, and NaN for an incomplete row.

        Parameters
        ----------
        new : table, optional
            Anything that :func:`fit` takes, or a matrix after :func:`fit_matrix`. By default the training rows.

        Examples
        --------
        >>> res.predict({"xage": [30, None], "female": [1, 0]}).isna().tolist()
        [False, True]
        """
        return self.fittedvalues if new is None else prediction.predict(self._record, new)

    def get_prediction(self, new: object = None) -> prediction.Prediction:
        """Predictions with bounds for the mean and an interval for a new observation.

        These bounds are never certified, even in a fit with ``noise_sd``.

        Examples
        --------
        >>> row = res.get_prediction({"xage": [30], "female": [1]}).summary_frame().iloc[0]
        >>> bool(row.obs_ci_lower < row.mean_ci_lower < row["mean"] < row.mean_ci_upper < row.obs_ci_upper)
        True
        """
        return prediction.Prediction(self._record, new)

    def average(
        self,
        new: object = None,
        by: PerRow = None,
        *,
        at: averages.At = None,
        weights: PerRow = None,
        alpha: float | None = None,
    ) -> pd.DataFrame:
        """The mean and the total of the predictions, with bounds that take the rows' covariates as given.

        ``rows`` counts the rows. With weights, ``weight`` is their sum, and ``total`` is Σ weight · prediction.

        Parameters
        ----------
        new : table, optional
            The rows to average over. By default the training rows. Incomplete ones are left out, with a warning.
        by : str, list of str, Series or array, optional
            The groups. The column need not be in the formula.
        at : dict, optional
            For adjusted means, set a column to each of these values in all rows, as in ``{"plan": [0, 25]}``.
        weights : str, Series or array, optional
            By default the fit's, with a warning if new rows lack that column. Give 1 to count all rows alike.
        alpha : float, optional
            By default the fit's δ.

        Examples
        --------
        >>> res.average(by="female")["rows"].tolist()
        [9751.0, 10439.0]
        >>> res.average(at={"xage": [20, 60]}).index.tolist()
        [20, 60]
        """
        return averages.average(Population(self._record, new, weights), by, at, alpha)

    def effect(
        self,
        variable: str,
        *,
        values: Sequence[object] | None = None,
        by: PerRow = None,
        at: averages.At = None,
        scale: str = "difference",
        pairs: str = "reference",
        adjust: str | None = None,
        alternative: str = "two-sided",
        between: bool = False,
        planned: float | None = None,
        new: object = None,
        weights: PerRow = None,
        alpha: float | None = None,
    ) -> pd.DataFrame:
        """The average effect of a column on the response's scale, through every term and offset that uses it.

        For a factor or a 0/1 column, every row is given each level in turn, and the mean predictions are compared.
        For a number it is the mean of the rows' slopes. Bounds take the rows' other covariates as given.

        Parameters
        ----------
        variable : str
            A column of the data, such as ``"coins"`` for the term ``C(coins)``.
        values : list, optional
            The values to compare. The first is the reference.
        by, at, new, weights
            As in :meth:`average`.
        scale : {"difference", "ratio", "lift"}
            A lift is the ratio less 1. For a slope, the ratio is exp(mean slope / mean), for each unit of the column.
        pairs : {"reference", "all"}
            Compare each level with the reference, or with every other.
        adjust : {"holm", "bonferroni", "bh"}, optional
            Adjust the p-values for all m rows of the result. With the first two, the bounds are Bonferroni's.
            ``"bh"`` is Benjamini and Hochberg's, for the false discovery rate. With R discoveries its bounds are at
            α · max(R, 1) / m, so that on average at most α of the discoveries' intervals miss. They do not all hold at
            once.
        alternative : {"two-sided", "greater", "less"}
        between : bool
            Give how the effect in each group of `by` differs from that in the first. For a ratio it is the ratio of
            the two groups' ratios, and for a lift that less 1, with bounds by the delta method on the log scale.
        planned : int, optional
            The rows, or with clusters the clusters, that the fit will have at the end of the study, in all arms and
            groups together. The bounds and p-values then hold however often you look until then (sequential testing,
            or peeking). Fix it before the first look, and let a unit in only once its outcome is complete.
        alpha : float, optional
            By default the fit's δ.

        Returns
        -------
        DataFrame
            ``term``, ``contrast``, any columns of `at` and `by`, the class in the multinomial family, and then
            ``estimate``, ``std.error``, ``conf.low``, ``conf.high`` and ``p.value``. An adaptive fit then has the
            default method's five numbers too, as ``default.estimate`` and so on.

        Examples
        --------
        >>> lift = res.effect("female", scale="lift").iloc[0]
        >>> lift["contrast"], bool(0 < lift["conf.low"] < lift["estimate"] < lift["conf.high"])
        ('1 vs 0', True)
        """
        question = effects.Question(variable, values, scale, pairs, adjust, alternative, between, planned)
        return effects.effects([Population(self._record, new, weights)], question, by, at, alpha)[0]

    def power(
        self,
        *,
        lift: float | None = None,
        difference: float | None = None,
        n: float | None = None,
        power: float | None = None,
        share: float = 0.5,
        looks: bool = False,
        alpha: float | None = None,
    ) -> pd.Series:
        """Plan a two-sided test of two arms, on units like the rows of this fit, with its covariates and weights.

        Give two of the effect, `n` and `power`, for the sample size, the power or the minimum detectable effect.
        The past mean and variance are taken uncapped, and there is a warning if five units hold most of the variance.
        The treated arm's variance follows its mean as the family says. In the Gaussian family it is in proportion to
        the mean for an amount that is never negative, binomial for a 0/1 response, and otherwise the same in both arms.

        Parameters
        ----------
        lift, difference : float, optional
            The effect, as a share of the mean or in the response's units.
        n : int, optional
            The rows in both arms together, or with clusters the clusters.
        power : float, optional
            The chance of finding the effect.
        share : float
            The share of the units that is treated.
        looks : bool
            Whether the test will be ``effect(planned=n)``. Only its last look is counted, and earlier ones add power.
        alpha : float, optional
            By default the fit's δ.

        Returns
        -------
        Series
            ``lift``, ``difference``, ``n`` and ``power``. The lift is NaN if the response is transformed, or if its
            mean is not above 0.

        Examples
        --------
        >>> plan = res.power(lift=0.1, power=0.8)
        >>> round(float(res.power(n=plan["n"], power=0.8)["lift"]), 3)
        0.1
        """
        return solve(self._record, Plan.of(self._record, share, looks, alpha), lift, difference, n, power)

    def relativities(self, *, exposure: PerRow = ..., alpha: float | None = None) -> pd.DataFrame:
        """A model with a log link as a rating table.

        A row's prediction is the base rate times its relativities, and times its exposure if that is an offset. A
        factor's base is its reference level, and a number's is its median by exposure. A number with over 200 values
        is shown on a grid, where each value has the exposure from there up to the next. The cells of an interaction
        have tuples for values, and multiply the relativities of its variables.

        Parameters
        ----------
        exposure : str, Series, array or None, optional
            Each row's exposure, as in :meth:`calibration`. The ``exposure`` column is its weighted sum.
        alpha : float, optional
            By default the fit's δ.

        Returns
        -------
        DataFrame
            ``variable``, ``value``, ``relativity``, ``conf.low``, ``conf.high`` and ``exposure``; the base rate first.

        Examples
        --------
        >>> res.update(". ~ C(coins)", family="poisson").relativities()["value"].tolist()
        [None, 0, 25, 50, 95, 100]
        """
        return relativities(Population(self._record, exposure=exposure), alpha)

    def t_test(self, hypothesis: object) -> hypotheses.TTest:
        """Test each of some linear hypotheses, given as text, as a matrix R or as a pair (R, q).

        Examples
        --------
        >>> bool(np.allclose(res.t_test("female = 0").conf_int(), res.conf_int().loc["female"]))
        True
        """
        return hypotheses.TTest(self._record, hypothesis)

    def wald_test(self, hypothesis: object) -> ContrastResults:
        """Test several linear hypotheses at once. Returns statsmodels' ``ContrastResults``, with our p-value.

        Examples
        --------
        >>> bool(res.wald_test("female = 0, xage = 0").pvalue < 0.001)
        True
        """
        from robustlm.results.hypotheses.wald import wald_test  # statsmodels is slow to load

        return wald_test(self._record, hypothesis)

    def f_test(self, hypothesis: object) -> ContrastResults:
        """As :meth:`wald_test`, with the statistic over its degrees of freedom. A baseline's p-value is that of F.

        Examples
        --------
        >>> res.f_test("female = 0, xage = 0").df_num
        2
        """
        from robustlm.results.hypotheses.wald import f_test  # statsmodels is slow to load

        return f_test(self._record, hypothesis)

    def anova(self) -> pd.DataFrame:
        """Test each term after all the terms that do not contain it. These are the type II tests of ``car::Anova``.

        No test depends on a factor's reference level. ``statistic`` is a χ². For ``ols``, ``lad`` and ``huber`` it is
        Wald's, and otherwise it allows for skew as the bounds do. To compare nested fits, see :func:`robustlm.anova`.

        Examples
        --------
        >>> res.anova()[["term", "df"]].values.tolist()
        [['xage', 1], ['female', 1]]
        """
        return of_terms(self._record)

    def update(self, formula: str | None = None, **options: object) -> Results:
        """Fit again with some things changed, as R's ``update`` does.

        Parameters
        ----------
        formula : str, optional
            A ``.`` stands for what the old formula had on that side, as in ``". ~ . + z"``.
            Absorbed effects stay unless it has a ``|``; ``". ~ . | 0"`` removes them.
        **options
            ``data``, or any option of :func:`robustlm.fit`. The others stay as they were; None removes weights,
            clusters or a subset. With other ``data``, pass again any option that was an array or a mask.

        Examples
        --------
        >>> res.update(". ~ . - female + disea", method="ols").model.formula
        'meddol ~ xage + disea'
        """
        return wrap(*updated(self._record, formula, options))

    def wald_test_terms(self) -> WaldTestResults:
        """Test that each term's own coefficients are 0. Returns statsmodels' ``WaldTestResults``, with our p-values.

        If a term is also in an interaction, those are only its effect at the other variable's reference level.
        :meth:`anova` tests its overall effect.

        Examples
        --------
        >>> res.wald_test_terms().table.index.tolist()
        ['Intercept', 'xage', 'female']
        """
        from robustlm.results.hypotheses.wald import wald_test_terms  # statsmodels is slow to load

        return wald_test_terms(self._record)

    def summary(
        self,
        alpha: float | None = None,
        *,
        digits: int = 4,
        labels: Mapping[str, str] | None = None,
        exponentiate: bool = False,
        keep: str | Sequence[str] | None = None,
        drop: str | Sequence[str] | None = None,
    ) -> Table:
        """The coefficient table with the facts of the fit, and notes where they apply.

        With over 30 coefficients, the longest terms show only their first three, unless `keep` is given.

        Parameters
        ----------
        alpha : float, optional
            By default the fit's δ.
        digits : int
            Significant digits.
        labels : dict, optional
            Names to show for some terms.
        exponentiate : bool
            Show ratios; see :meth:`tidy`.
        keep, drop : str or list of str, optional
            The coefficients to show, and to leave out. Each entry is the name of a term or of a coefficient, or failing
            that a regular expression to find in the coefficients' names. ``keep="."`` shows all.

        Examples
        --------
        >>> "Age" in res.summary(labels={"xage": "Age"}, drop="Intercept").as_latex()
        True
        """
        return summary.summarise(self._record, alpha, digits, Listing(labels, keep, drop), exponentiate)

    def compare(self, methods: Sequence[str | Method] | None = None, *, cv: int | None = None) -> Comparison:
        """This fit beside other methods on the same rows; see :func:`robustlm.compare`.

        Examples
        --------
        >>> list(res.compare().results)
        ['catoni', 'ols', 'lad', 'huber']
        """
        design, fit = self._record.design, self._record.fit
        chosen = compared_options(methods, fit.options, setting_of_design(design), cv)
        return compare_fits(design, fit, chosen, cv, self)

    def influence(self, terms: Sequence[str] = ()) -> RowResults:
        """What the fit did with each row, under the frame's index.

        Beside ``residual`` and ``leverage``, ``kept`` is the share of the residual that capping left, and ``trimmed``
        is the amount that it cut. ``pull`` is about how many standard errors the row moves the contrast that it
        moves most. ``adjusted`` is the response after capping and loading, and the plain fit to that column is the
        default's estimate. For another method it is the response less ``trimmed``.

        Parameters
        ----------
        terms : list of str
            For each, add a column ``pull[term]``: about how much the row adds to that coefficient.

        Examples
        --------
        >>> res.influence(["female"]).columns.tolist()
        ['residual', 'leverage', 'kept', 'trimmed', 'pull', 'adjusted', 'pull[female]']
        """
        return rowwise.influence(self._record, terms)

    def sensitivity(self) -> figures.Sensitivity:
        """The default method's coefficients at a range of caps, from none to very low, as a DataFrame with a ``plot``.

        Examples
        --------
        >>> res.sensitivity().shape
        (11, 3)
        """
        return figures.sensitivity(self._record)

    def calibration(
        self, new: object = None, *, by: PerRow = None, bins: int = 10, weights: PerRow = None, exposure: PerRow = ...
    ) -> pd.DataFrame:
        """Observed against fitted means, in bins of the prediction or by a column.

        With an exposure the means are rates, Σ w·y / Σ w·exposure, and the table's top left corner names it.
        ``ratio`` is observed over fitted. The observed mean has the default method's bounds, given the rows'
        covariates; a fitted mean outside them is a sign of misfit. In the multinomial family each class has its rows.

        Parameters
        ----------
        new : table, optional
            Rows with their response, by default the training rows. They take the fit's weights and clusters from the
            same columns, but not its `subset`. Those of weight 0 are left out.
        by : str, list of str, Series or array, optional
            Groups in place of the bins. A number with over 30 values is cut into bins, unless it is a factor.
        bins : int
            The number of bins. They hold equal weight or exposure, as far as ties allow.
        weights : str, Series, array or 1, optional
            In place of the fit's. They are required if the fit had weights and the new rows lack that column.
        exposure : str, Series, array or None, optional
            By default, under a log link, the offset is taken for the log of an exposure. None means no exposure.

        Examples
        --------
        >>> res.calibration(by="coins").columns[:4].tolist()
        ['rows', 'fitted', 'observed', 'observed_ci_lower']
        """
        return calibration.calibration(
            Population(self._record, new, weights, observed=True, exposure=exposure), by, bins
        )

    def score(self, new: object = None, *, weights: PerRow = None, exposure: PerRow = ...) -> pd.Series:
        """How well the model predicts rows that have their response, by default the training rows.

        ``deviance`` is the weighted mean of the family's deviance. ``gini`` is twice the area between the diagonal and
        the Lorenz curve, which orders the rows by their predicted rate. ``total_error`` is the predicted total over the
        observed one, less 1. Weights and exposure are as in :meth:`calibration`. The Series' name gives the exposure.

        Examples
        --------
        >>> res.score().index.tolist()
        ['deviance', 'gini', 'total_error', 'rmse']
        """
        return calibration.score(Population(self._record, new, weights, observed=True, exposure=exposure))

    def plot_effect(self, variable: str, *, by: PerRow = None, ax: Axes | None = None) -> Figure:
        """Draw the adjusted means of :meth:`average` with their bounds, and return the matplotlib figure.

        A factor shows each level, and a number a curve from its 1st to its 99th percentile. All rows are given each
        value of `by` in turn, so the gaps between curves are adjusted too, if `by` names variables of the model.

        Examples
        --------
        >>> len(res.plot_effect("xage", by="female").axes[0].lines)
        2
        """
        return figures.effect_figure(self._record, variable, by, ax)

    def plot(
        self,
        which: str | None = None,
        *,
        terms: Sequence[str] | None = None,
        new: object = None,
        weights: PerRow = None,
        exposure: PerRow = ...,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Figure:
        """Draw the diagnostics, and return the matplotlib figure.

        Parameters
        ----------
        which : {"residuals", "tail", "leverage", "coefficients", "calibration"}, optional
            One panel; by default the first four. ``"calibration"`` has three of its own: :meth:`calibration`, the lift
            chart and the Lorenz curve. A single `ax` takes only the first of several.
        terms : list of str, optional
            The coefficients to show; by default the first 25 after the intercept.
        new, weights, exposure
            The rows for ``"calibration"``, as in :meth:`calibration`.
        ax : axes or array of axes, optional

        Examples
        --------
        >>> len(res.plot().axes)
        4
        """
        rows = Population(self._record, new, weights, observed=True, exposure=exposure)
        return figures.diagnostic_figure(rows, which, terms, ax)

    def tidy(self, alpha: float | None = None, *, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each coefficient, with broom's column names.

        Parameters
        ----------
        alpha : float, optional
            By default the fit's δ.
        exponentiate : bool
            Give exp of the estimates and bounds: ratios of means under a log link, odds ratios under a logit link,
            and ratios of geometric means for a response ``log(y)``. Any other fit is refused. As in broom,
            ``std.error`` and the tests stay on the log scale.

        Examples
        --------
        >>> res.tidy().columns.tolist()
        ['term', 'estimate', 'std.error', 'statistic', 'p.value', 'conf.low', 'conf.high']
        """
        return broom.tidy(self._record, alpha, exponentiate)

    def glance(self) -> pd.DataFrame:
        """One row for the whole fit, with broom's column names. Only the Gaussian family has a ``sigma``.

        Examples
        --------
        >>> res.glance()["nobs"].item()
        20190
        """
        return broom.glance(self, self._record)

    def augment(self, new: object = None) -> pd.DataFrame:
        """The rows used, with broom's columns added. New rows get ``.fitted`` alone.

        Examples
        --------
        >>> res.augment().columns[-5:].tolist()
        ['.fitted', '.resid', '.hat', '.weight', '.cooksd']
        """
        return broom.augment(self._record, new)

    def to_list(self) -> list[equations.Equation]:
        """The fit as columns for maketables, which calls this. A multinomial fit has one for each class but the first.

        Examples
        --------
        >>> len(res.to_list())
        1
        """
        return equations.equations(self._record, self.glance().iloc[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without the training rows, as versioned JSON; see :func:`robustlm.load`.

        Examples
        --------
        >>> res.save(folder / "model.json")
        """
        saving.save(self._record, path)


def unpickle(*state: Any) -> Results:
    """Pickles name this function, so it must stay where it is."""
    return Results(saving.unpickled(*state))


def wrap(design: Design, fit: Fit, first: bool = True) -> Results:
    """Label a fit, and warn of what the user should know at once."""
    record = Record.of(design, fit)
    if first and notes.aliased(record):
        warn(notes.aliasing(record))
    for remark in (*record.facts.remarks, *(record.data_warnings if first else ())):
        warn(remark)
    if not record.facts.converged:
        warn(notes.not_converged(record), ConvergenceWarning)
    if not design.rows.in_memory:
        record.contradicted, record.bounds, record.totals, record.row_notes  # noqa: B018 - the cluster may be gone when the summary is asked for
    return Results(record)


def compare_fits(
    design: Design, fit: Fit, chosen: Mapping[str, Options], cv: int | None, own: Results | None = None
) -> Comparison:
    """Fit the other methods to the problem of `fit`, with the penalty that it settled on."""
    results: dict[str, Results] = {}
    for name, options in chosen.items():
        other = fit.with_method(replace(options, ridge=fit.options.ridge, lasso=fit.options.lasso))
        results[name] = own if own is not None and other is fit else wrap(design, other, own is None and not results)
    return Comparison(results, cv)
