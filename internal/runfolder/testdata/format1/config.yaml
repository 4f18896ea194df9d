seed: 7
reward:
  metric: em
  advantage: mean
