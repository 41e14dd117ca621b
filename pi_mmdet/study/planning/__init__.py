"""From a study's config to the jobs that its outputs need. Planning runs no job and downloads nothing."""
