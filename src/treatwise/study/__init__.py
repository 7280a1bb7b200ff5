"""The study file, as frozen, typed settings."""

from treatwise.study.load import load_study, parse_study
from treatwise.study.study import Study

__all__ = ["Study", "load_study", "parse_study"]
