"""Trains `compact`, in one process or several, and resumes after a kill."""
