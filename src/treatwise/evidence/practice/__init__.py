"""How well held-out decisions were predicted: metrics, intervals, calibration and subgroups."""
