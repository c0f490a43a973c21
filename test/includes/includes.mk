# The check reads the whole tree, so a lint of chosen FILES leaves it out.
.PHONY: lint-includes
lint: $(if $(filter command line,$(origin FILES)),,lint-includes)

lint-includes:
	@echo includes
	python3 test/includes/check_includes.py
