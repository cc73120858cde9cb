# What `sam build` runs. Every function is the same executable; set BOOTSTRAP to package one that is already built.
# cargo-lambda links against a C library old enough for Lambda, whatever this machine has.

.PHONY: build-Api build-Enrol build-Step build-Sweep

build-Api build-Enrol build-Step build-Sweep:
ifdef BOOTSTRAP
	cp "$(BOOTSTRAP)" "$(ARTIFACTS_DIR)/bootstrap"
else
	cargo lambda build --profile lambda --x86-64 --locked --package countersign-functions --bin bootstrap --flatten bootstrap --lambda-dir "$(ARTIFACTS_DIR)"
endif
