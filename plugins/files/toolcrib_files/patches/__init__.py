"""The steps of `apply_patch`: parse the patch, fit its hunks, plan the files, and commit."""
