"""Turns a study into jobs, and decides by content which of them must run."""
