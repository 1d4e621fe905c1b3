"""The optional neural speaker-embedding model. Nothing else imports onnxruntime."""
