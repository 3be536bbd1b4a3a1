"""Forced alignment: transcripts as written, audio of any length, and exact boundaries."""
