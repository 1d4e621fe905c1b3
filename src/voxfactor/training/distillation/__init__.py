"""Training the bundled speaker network, which learns from CAM++. Only this needs PyTorch."""
