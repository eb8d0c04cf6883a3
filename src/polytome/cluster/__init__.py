"""Work on several machines. Ray schedules it, moves its data and retries what is lost."""

from polytome.cluster.connection import connect

__all__ = ["connect"]
