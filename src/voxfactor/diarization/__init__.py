"""Who spoke when: in a recording, in its transcript, and as it happens."""
