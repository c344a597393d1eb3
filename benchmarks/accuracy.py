"""Accuracy, coverage and power on real data."""

import warnings

import robustlm
from benchmarks.common import arguments
from benchmarks.real.bounds import bounds, gaussian, log_link
from benchmarks.real.errors import errors, totals
from benchmarks.real.panels import panels
from benchmarks.real.trials import trials
from benchmarks.sets import GROUPS

ON_SETS = {"errors": errors, "totals": totals, "bounds": bounds, "log-link": log_link, "trials": trials}
ALONE = {"gaussian": gaussian, "panels": panels}


def main(argv=None):
    parser = arguments(__doc__, [*ON_SETS, *ALONE])
    parser.add_argument("--sets", nargs="+", choices=list(GROUPS), default=list(GROUPS))
    parser.add_argument("--draws", type=int, default=2000)
    args = parser.parse_args(argv)
    draws = 5 if args.quick else args.draws
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", robustlm.RobustlmWarning)  # some samples have far rows
        for part in args.only:
            if part in ALONE:
                ALONE[part](max(draws // 4, 3))
            for group in args.sets if part in ON_SETS else ():
                ON_SETS[part](f"The {group} sets", GROUPS[group], draws)


if __name__ == "__main__":
    main()
