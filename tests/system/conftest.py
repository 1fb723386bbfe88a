"""The fixtures of the end-to-end tests serve here too."""

from e2e.conftest import ledger, new_project, processes, project, start_cluster, teams, trial, valkey

__all__ = ["ledger", "new_project", "processes", "project", "start_cluster", "teams", "trial", "valkey"]
