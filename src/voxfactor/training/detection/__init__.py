"""Teaching the speech detector, which needs PyTorch. Nothing here is imported when voxfactor is used."""
