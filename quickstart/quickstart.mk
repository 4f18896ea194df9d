.PHONY: quickstart compare-credit

# make hands the script the variables of its command line, spaces and all.
quickstart: build trainer ## train a tiny memory policy on the CPU; takes TASK=game or changes, OUT=dir and SEED=n
	@quickstart/run.sh

compare-credit: build trainer ## compare two credits and no curriculum on TASK=changes; takes OUT=dir and SEEDS="n n…"
	@quickstart/changes/compare.sh
