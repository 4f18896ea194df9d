"""`memroll-trainer serve`: Hugging Face models behind the part of vLLM's HTTP protocol that memroll uses."""
