"""The papers' five experiments, each with a verdict on its claims."""

from benchmarks.common import arguments
from benchmarks.papers import confidence, convex, logistic, losses, noises

EXPERIMENTS = {"convex": convex, "losses": losses, "noises": noises, "logistic": logistic, "confidence": confidence}


def main(argv=None):
    parser = arguments(__doc__, EXPERIMENTS)
    parser.add_argument(
        "--data", nargs="+", help="for 'logistic': CSV files with no header and the class in the last column"
    )
    args = parser.parse_args(argv)
    for name in args.only:
        EXPERIMENTS[name].run(args)


if __name__ == "__main__":
    main()
