"""Eigenvoices (Valente and Wellekens): building the space, estimating weights in it, and training by MCE."""
