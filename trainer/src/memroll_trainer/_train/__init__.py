"""The GRPO and SFT trainers. They know the run folder and nothing of servers or environments."""
