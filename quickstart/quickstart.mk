.PHONY: quickstart

# make hands the script the variables of its command line, spaces and all.
quickstart: build trainer ## train a tiny memory policy on the CPU; takes TASK=game, OUT=dir and SEED=n
	@quickstart/run.sh
