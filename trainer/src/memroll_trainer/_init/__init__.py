"""`memroll-trainer init`: a small random model with a tokenizer of its own."""
