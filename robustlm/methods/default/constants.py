"""The default's tuned constants.

Change one only on evidence from the whole corpus, which `make accuracy` and `make effects` give.
"""

# The cap.

# A fit with one column caps about 1 + ln(1/δ) rows, as Catoni's mean does. Each slope adds a direction in which a row
# can swing the fit, and so this many more rows.
ROWS_PER_SLOPE = 1.5
# Slopes past this many add no rows. Otherwise a model with many dummies would be biased at any sample size.
MOST_SLOPES = 9
# At most one event in this many is capped, so that a few claims among zeros are not all taken for extreme responses.
EVENTS_PER_CAPPED_ROW = 4
# The cap is this multiple of the self-tuned level. A lower one is steadier, and biases a skewed response more.
THRESHOLD = 1.5

# The load.

# What is shared out has a cap of its own, this multiple of the cap of a fit with one column. Slopes gain from hard
# capping, but the total mostly loses, so this one is gentler.
TOP_CAP = 1.5
# Under the identity link, a row whose noise is below this share of the average gets a smaller load. A full load would
# move a quiet group by many of its own standard errors.
QUIET_NOISE = 0.5

# The bounds.

# A contrast that few units inform borrows from the pooled variance, which counts as this many units.
PRIOR_UNITS = 10
# A contrast that this many units inform has a reliable variance of its own, and borrows nothing.
SELF_SUFFICIENT_UNITS = 100
# Student's quantile gets this many degrees of freedom for each informing unit. One each would be exact for Gaussian
# noise without borrowing, and is too wide with it.
FREEDOM_PER_UNIT = 3
# The tail is what the loads would add to a contrast if the caps were this share of their height.
TAIL_CAP = 0.5
# An end of the interval leans toward the tail by this share of it for each unit of t. That protects a small group
# which has not yet had its extreme response, and it cancels between equal groups.
LEAN = 0.8
# In a joint test of many contrasts, a variance below the pooled one moves this share of the way toward it, on the log
# scale. Without that, ten equal levels of a skewed response are found to differ in 10% of samples.
JOINT_POOLING = 1 / 3
