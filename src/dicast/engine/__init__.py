"""Runs chains: looping, random streams, threads, progress and stopping."""
