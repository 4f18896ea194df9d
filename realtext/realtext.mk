.PHONY: real-text

real-text: build trainer ## train SmolLM2-135M-Instruct on HotpotQA, on the CPU; takes OUT=dir, SEED=n and HOTPOTQA=file
	@realtext/run.sh
