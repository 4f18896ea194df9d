# This preset changes nothing. `rollout config` prints every setting, with its
# default and its meaning.
{}
