"""The kinds of member. A family turns a job into a member, and any number can be blended."""

from polytome.families.base import Family, Job, Trained

__all__ = ["Family", "Job", "Trained"]
