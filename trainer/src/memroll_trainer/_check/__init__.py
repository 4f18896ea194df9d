"""`memroll-trainer check`: a self-test of this machine, through the code that trains and serves."""
