"""Treatment pathways: from exposures to eras, combinations and lines."""
