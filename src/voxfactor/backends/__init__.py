"""The ways to model a speaker, behind one protocol."""
