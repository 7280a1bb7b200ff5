"""The `[pathways]` section: how therapies are joined into eras, combinations and lines."""

from typing import Literal

from pydantic import Field

from treatwise.study.settings import Settings


class PathwaySettings(Settings):
    """The settings of OHDSI's TreatmentPatterns. Spans are in the study's time unit, and None is 30 days."""

    min_era_duration: float = Field(0, ge=0)
    era_collapse_size: float | None = Field(None, ge=0)
    combination_window: float | None = Field(None, ge=0)
    min_post_combination_duration: float | None = Field(None, ge=0)
    filter_treatments: Literal["first", "changes", "all"] = "changes"
    max_path_length: int = Field(5, ge=1, le=20)
